module.exports = {
  prompts: ["Answer: {{question}}"],
  providers: [{ id: "file://shop.cjs", config: { role: "app" } }],
  defaultTest: {
    options: { provider: { id: "file://shop.cjs", config: { role: "judge" } } },
    assert: [{ type: "llm-rubric", value: "Says that it was sent", metric: "correct" }],
  },
  // The descriptions hold what a regular expression must escape.
  tests: Array.from({ length: 30 }, (_, n) => ({
    description: `order-${n}: where (é) is it? [$5 a/b #1]`,
    vars: { question: `Where is order ${n}?` },
  })),
};
