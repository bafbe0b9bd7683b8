# yaml-language-server: $schema=../../schemas/manifest.schema.json
version: 1
name: scoring
command: python score.py --model {inputs.model} --input {shard} --output {output_dir}/scores.parquet
inputs: {model: data/model.pkl}
data: {path: data/big.parquet, rows: 100000, merge: scores.parquet}
resources: {cpus: 1, time: 3s}
