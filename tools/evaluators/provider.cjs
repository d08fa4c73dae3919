module.exports = class {
  id = () => "scripted";

  async callApi(prompt) {
    if (prompt.includes("outage")) return { error: "scripted outage" };
    return { output: prompt, cost: 0.001, tokenUsage: { prompt: 7, completion: 3, total: 10 } };
  }
};
