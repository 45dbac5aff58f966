"""Greedy text from distilgpt2."""

from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME)
for prompt in "The history of computing began", "To bake bread, first", "Scientists have found", "Once upon a time":
    options = {"min_new_tokens": 128, "max_new_tokens": 128, "do_sample": False, "no_repeat_ngram_size": 3}
    print(*model.generate(**tokenizer(prompt, return_tensors="pt"), **options)[0].tolist())
