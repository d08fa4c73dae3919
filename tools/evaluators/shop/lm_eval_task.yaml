task: orders
custom_dataset: !function with_lm_eval.load_dataset
test_split: test
output_type: generate_until
doc_to_text: question
doc_to_target: sent
process_results: !function with_lm_eval.score_document
metric_list: [{ metric: acc, aggregation: mean, higher_is_better: true }]
