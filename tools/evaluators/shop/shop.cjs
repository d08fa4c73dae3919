// The app and judge of shop.py, as promptfoo providers.
const fs = require("node:fs");

function popEvent(name) {
  const exists = fs.existsSync(name);
  if (exists) fs.unlinkSync(name);
  return exists;
}

function app(question) {
  const [number] = question.match(/\d+/);
  fs.appendFileSync("calls", `${number}\n`);
  return { output: `Order ${number} is ${fs.existsSync(`broken-${number}`) ? "lost" : "shipped"}.` };
}

function judge(text) {
  const [, number, state] = text.match(/Order (\d+) is (\w+)/);
  if (popEvent(`timeout-${number}`)) return { error: "scripted timeout" };
  const pass = !popEvent(`flake-${number}`) && state === "shipped";
  return { output: JSON.stringify({ pass, score: Number(pass), reason: "scripted" }) };
}

module.exports = class {
  constructor(options) {
    this.role = options.config.role;
  }

  id = () => this.role;
  callApi = async (prompt) => ({ app, judge })[this.role](prompt);
};
