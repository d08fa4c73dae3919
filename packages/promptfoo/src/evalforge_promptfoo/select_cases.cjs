// A promptfoo extension that keeps the tests in EVALFORGE_CASES, or all if a case matches no test.
const fs = require("node:fs");

// A case's id may be truncated, so only a prefix is compared.
const getKey = (text) => Array.from(String(text).trim()).slice(0, 100).join("");

function listKeys(test, defaultTest) {
  // promptfoo generates the description "Row #N" from the index, which another revision may change.
  const description = /^Row #\d+$/.test(test.description) ? undefined : test.description;
  const values = [description, ...Object.values({ ...defaultTest?.vars, ...test.vars })];
  return values.filter((value) => typeof value === "string").map(getKey);
}

exports.beforeAll = ({ suite }) => {
  const cases = JSON.parse(fs.readFileSync(process.env.EVALFORGE_CASES, "utf8"));
  const requested = new Set(cases.map(({ id, label }) => getKey(id ?? label)));
  const keys = (suite.tests ?? []).map((test) => listKeys(test, suite.defaultTest));
  const available = new Set(keys.flat());
  if (suite.scenarios?.length || ![...requested].every((key) => available.has(key))) return;
  const tests = suite.tests.filter((_, index) => keys[index].some((key) => requested.has(key)));
  return { suite: { ...suite, tests } };
};
