const config = require("./promptfooconfig.cjs");

module.exports = { ...config, tests: config.tests.map(({ vars }) => ({ vars })) };
