prompts:
  - {label: plain, raw: "Answer: {{question}}"}
  - "Reply politely: {{question}}"
providers:
  - {id: "file://provider.cjs", label: scripted}
defaultTest:
  assert:
    - {type: javascript, value: "Math.min(1, output.length / 40)", metric: length}
derivedMetrics:
  - {name: doubled, value: "accuracy * 2"}
tests:
  - vars: {question: refund}
    assert: [{type: icontains, value: refund, metric: accuracy, weight: 3}]
  - vars: {question: shipping}
    assert: [{type: icontains, value: parcel, metric: accuracy}]
  - vars: {question: outage}
    assert: [{type: icontains, value: outage, metric: accuracy}]
