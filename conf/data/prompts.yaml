name: prompts
sample_rate: 8000
