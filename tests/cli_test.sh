#!/usr/bin/env bash
# usage: cli_test.sh CHORD SOURCE_DIR CASE. Runs one case of the command line in a scratch folder, with no GPU.
set -euo pipefail
chord=$1 source=$2
export CUDA_VISIBLE_DEVICES=
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect STATUS TEXT ARGUMENTS...
expect() {
  local want=$1 text=$2 status=0
  shift 2
  "$chord" "$@" >output 2>&1 || status=$?
  if [[ $status != "$want" ]] || ! grep -qF -- "$text" output; then
    echo "chord $*: expected status $want and '$text', but got status $status and:"
    cat output
    exit 1
  fi
}

usage() {
  expect 0 "Subcommands" --help
  expect 2 "subcommand"
  expect 2 "--bogus" tune --bogus
  expect 2 "--profile or --model is required" tune
  expect 2 "h200_ep8" tune --profile h200_ep9
  expect 2 "'sm80' is not an architecture" tune --profile h200_ep8 --arch sm80
  expect 2 "excludes" tune --profile h200_ep8 --replay --dry-run
  expect 2 "'warmup' is not a phase" bench --profile h200_ep8 --phase warmup
  expect 2 "no benchmark case" bench --profile h200_tp8 --layout masked
  expect 2 "nowhere is not a folder" verify --tables nowhere
}

dry_run() {
  for profile in "$source"/configs/*.yaml; do expect 0 "Expected duration" tune --profile "$profile" --dry-run; done
  expect 0 "indexed down: 384 experts of 7168 x 256" tune --arch sm90 --profile h200_tp8 --dry-run
  [[ ! -e tables ]]
}

model() {
  echo '{"num_experts": 128, "num_experts_per_tok": 8, "hidden_size": 2048, "moe_intermediate_size": 768}' >config.json
  expect 0 "masked down: 34 experts of 2048 x 768" tune --model config.json --ep 4 --redundant-experts 8 --dry-run
  expect 0 "indexed gate_up: 128 experts of 192 x 2048" tune --model . --tp 8 --dry-run
  expect 2 "requires --model" tune --profile h200_ep8 --ep 4
  expect 2 "names the card" tune --model . --replay
  expect 0 "Weights: int4 in groups of 32" tune --model . --dry-run
  grep -q "names no quantisation" output
  grep -q "layer gate_up: 128 experts of 1536 x 2048" output
  expect 0 "gate_up, masked-e32-n1536-k2048" explain --model . --ep 4 --layout masked --tokens 8
  expect 3 "no usable GPU" bench --model . --tp 8
  expect 3 "No kernel ran" verify --model . --tp 8
  for command in bench verify; do expect 2 "5 GPUs cannot share" "$command" --model . --ep 5; done
  sed -i 's/{/{"mlp_hidden_act": "relu2", /' config.json
  expect 0 "indexed gate_up: 128 experts of 768 x 2048" tune --model . --dry-run
  grep -q "layer gate_up: 128 experts of 768 x 2048" output
  sed -i 's/relu2/tanh/' config.json
  expect 0 "the layer layout is left out: its activation is tanh" tune --model . --dry-run
  expect 2 "the layer layout cannot run this model" tune --model . --layout layer --dry-run
}

formats() {
  expect 0 "Weights: mxfp4 in groups of 32" tune --profile h200_k3_ep16 --dry-run
  grep -q "layer gate_up: 56 experts of 6144 x 3584" output
  expect 0 "Weights: nvfp4 in groups of 16" tune --profile h200_tp8 --weights nvfp4 --activations bf16 --dry-run
  expect 0 "gate_up, indexed-e48-n4096-k7168-nvfp4-bf16" explain --profile h200_ep8 --weights nvfp4 --tokens 8
  expect 0 "exact: h200 indexed-e48-n4096-k7168-nvfp4-bf16," explain --profile h200_ep8 --weights nvfp4 --tokens 2048
  expect 0 "borrowed: h200 indexed-e48-n4096-k7168," explain --profile h200_ep8 --weights mxfp4 --tokens 8
  expect 3 "No kernel ran" verify --profile h200_gptoss
  expect 2 "no format of nvfp4 weights with fp8" bench --profile h200_ep8 --weights nvfp4 --activations fp8
  expect 2 "--profile or --model is required" verify --weights mxfp4
  expect 2 "--profile or --model is required" tune --replay --weights mxfp4
}

no_gpu() {
  cp -r "$source/tables" .
  expect 3 "no usable GPU" tune --arch sm90 --profile h200_ep8
  expect 3 "no usable GPU" bench --profile h200_ep8
  expect 3 "no usable GPU" qualify --profile h20_tp8
  expect 3 "No kernel ran" verify
  expect 0 "0 failures" verify --tables-only
  diff -r -x .lock tables "$source/tables"
}

no_peer() {
  python3 -m venv --without-pip bare
  expect 3 "No package metadata was found for humming-kernels" \
    bench --profile h200_ep8 --compare humming --python bare/bin/python --json out.json
  grep -q "pip install" output
  [[ ! -e out.json ]]
  expect 3 "pip install vllm" bench --profile h200_ep8 --compare marlin --python bare/bin/python
  expect 2 "use cutlass, humming, humming_rows, marlin" bench --profile h200_ep8 --compare humming,triton
}

replay() {
  cp -r "$source/tables" .
  rm tables/sm90.json tables/generated/sm90.hpp
  for profile in "$source"/configs/h*00_{[et]p,k3,v4,gptoss,qwen}*.yaml; do
    expect 0 " us at " tune --arch sm90 --profile "$profile" --replay
  done
  for profile in h200_{ep8,tp8}; do expect 0 " us at " tune --profile "$profile" --weights nvfp4 --replay; done
  expect 0 " us at " tune --profile h200_ep8 --group-size 128 --layout indexed,layer --replay
  expect 0 " us at " tune --profile h200_ep8 --activations fp16 --layout indexed,masked --replay
  expect 0 " us at " tune --profile h200_tp8 --activations fp16 --layout indexed --replay
  expect 0 " us at " tune --profile h200_ep8 --group-size 128 --activations fp8 --layout indexed --replay
  for profile in "$source"/configs/h200_{ep8,tp8,glm5_ep8,k3*,v4*}.yaml; do
    expect 0 " us at " tune --profile "$profile" --activations fp8 --replay
  done
  diff -r -x .lock tables "$source/tables"
  expect 0 "Ranges that changed: 0" diff tables/sm90.json "$source/tables/sm90.json"
  expect 2 "cannot read missing.json" diff missing.json tables/sm90.json
}

estimate() {
  cp -r "$source/tables" .
  rm tables/sm1??.json tables/generated/sm1??.hpp
  expect 0 "b200 masked-e48-n7168-k2048" tune --arch sm100 --profile b200_ep8 --estimate
  expect 0 "estimated" tune --arch sm103 --profile b300_ep8 --estimate
  expect 0 "rtx-pro-6000-blackwell layer-e384" tune --arch sm120 --profile rtxpro6000_tp8 --estimate
  expect 0 "estimated" tune --profile gb10_tp8 --estimate
  [[ $(cat tables/sm1??.json) != *[_\"]us\"* ]]
  expect 0 "0 failures" verify --tables-only
  expect 2 "--estimate is for other architectures" tune --profile h200_ep8 --estimate
}

explain() {
  expect 0 "256 tokens give 256 local rows" explain --profile h200_ep8 --layout masked --tokens 256
  grep -q "runner-up" output
  expect 0 "borrowed: h200 " explain --profile h200_tp8 --layout layer --tokens 4 --card "NVIDIA GH200 480GB"
  expect 0 "it has no time" explain --profile b300_ep8 --layout indexed --tokens 64
  expect 0 "sm120.json" explain --profile h200_tp8 --tokens 64 --card "NVIDIA RTX PRO 6000 Blackwell Server Edition"
  expect 0 "heuristic" explain --profile h200_tp8 --layout masked --tokens 64
  cp -r "$source/tables" mine
  CHORD_TABLES=mine expect 0 "in mine/sm90.json" explain --profile h200_ep8 --tokens 8
  expect 2 "--tokens" explain --profile h200_ep8 --tokens 0
  expect 0 "runs in    one launch" explain --profile h200_tp8 --layout block --tokens 1
  expect 0 "at most 8 tokens" explain --profile h200_tp8 --layout block --tokens 9
  expect 0 "heuristic: one launch up to 0" explain --profile h200_tp8 --layout block --tokens 1 --card h20
  expect 2 "needs a profile with a" explain --profile h200_ep16 --layout block --tokens 1
  expect 2 "16-bit rows" explain --profile h200_gptoss --activations fp8 --layout block --tokens 1
  expect 0 "one launch against several" tune --profile h200_tp8 --layout block --dry-run
  expect 2 "takes none of" tune --profile h200_tp8 --layout block --shard 1/2
  expect 2 "goes alone" bench --profile h200_tp8 --layout block,layer
}

merge() {
  expect 0 "Merged" merge "$source"/tables/measurements/*/*.json
  cmp tables/sm90.json "$source/tables/sm90.json"
  expect 2 "it is a table" merge tables/sm90.json
  expect 2 "i from 1 to n" tune --profile h200_ep8 --shard 0/8
  expect 2 "--budget" tune --profile h200_ep8 --budget soon
  expect 2 "names GPU 1 twice" tune --profile h200_ep8 --devices 1,0,1
  expect 3 "no usable GPU" tune --profile h200_ep8 --devices 0,1 --shard 2/8 --budget 5m
}

routing() {
  printf '\xef\xbb\xbf[[1, 2, 3, 4, 5, 6, 7, 8],\r\n [1, 2, 3, 4, 50, 60, 70, 80]]\r\n' >"my trace.json"
  expect 0 "busiest experts take 50.0%" tune --profile h200_ep8 --routing "my trace.json" --dry-run
  expect 3 "busiest rank 6.00x" bench --profile h200_ep8 --routing "my trace.json"
  echo '[[1, 2, 3]]' >bad.json
  expect 2 "bad.json: its shape is [1, 3]" tune --profile h200_ep8 --routing bad.json
}

generate() {
  cp -r "$source/tables" .
  expect 0 "up to date" generate --check
  echo "// edited" >>tables/generated/sm90.hpp
  expect 1 "sm90.hpp is stale" generate --check
  expect 1 "sm90.hpp is stale" verify
  expect 0 "up to date" generate
  diff -r -x .lock tables "$source/tables"
  truncate -s 1000 tables/sm90.json
  expect 2 "sm90.json" generate
  diff -r tables/generated "$source/tables/generated"
}

odd_names() {
  mkdir "my tables"
  cp -r "$source/tables/measurements" "my tables"
  { echo "name: '../a \"b\" */ c'" && cat "$source/configs/h200_tp8.yaml"; } >"my profile.yaml"
  expect 0 " us at " tune --profile "my profile.yaml" --tables "my tables" --replay
  [[ $(cat "my tables/generated/sm90.hpp") != *'*/'* && $(echo *) == "my profile.yaml my tables output" ]]
}

measured=measurements/h200/indexed-e48-n4096-k7168.json

# one_point FILE: a measurements file with only the point at 2560 rows.
one_point() {
  python3 -c 'import json, sys
m = json.load(open(sys.argv[1]))
m["points"] = [point for point in m["points"] if point["rows"] == 2560]
json.dump(m, open(sys.argv[2], "w"))' "$source/tables/$measured" "$1"
}

lone_table() {
  mkdir tables
  cp "$source/tables/sm90.json" tables
  one_point point.json
  expect 0 "Merged 1 points" merge point.json
  cmp tables/sm90.json "$source/tables/sm90.json"
  expect 0 "Selected" tune --replay
  cmp tables/sm90.json "$source/tables/sm90.json"

  cp point.json "tables/$measured"
  expect 2 "entries of h200 indexed-e48-n4096-k7168 that these measurements lack" tune --replay
  expect 2 "do not follow" merge point.json
  cmp tables/sm90.json "$source/tables/sm90.json"
}

stray_file() {
  cp -r "$source/tables" .
  one_point "tables/${measured%.json} (copy).json"
  expect 2 "k7168 (copy).json and tables/$measured both hold" tune --replay --profile h200_ep8
  cmp tables/sm90.json "$source/tables/sm90.json"
}

bad_profiles() {
  ulimit -v 4000000
  for text in ',' '{"card": "h200"},' $'card,arch\n,h200,sm90'; do
    echo "$text" >bad.yaml
    expect 2 "bad.yaml:" tune --profile bad.yaml --dry-run
  done
  tr '\n' '\r' <"$source/configs/h200_tp8.yaml" >mac.yaml
  expect 0 "indexed down: 384 experts of 7168 x 256" tune --profile mac.yaml --dry-run
  { printf 'name: caf\xe9\n' && cat "$source/configs/h200_tp8.yaml"; } >latin.yaml
  expect 2 "latin.yaml:1: name: it is not UTF-8" bench --profile latin.yaml
}

odd_values() {
  expect 0 " 512 tokens" tune --profile h200_ep8 --tokens 0512,08 --dry-run
  for option in --model --routing --shard --tables; do
    expect 2 "$option: the value is empty" tune --profile h200_ep8 "$option" "" --dry-run
  done
  expect 2 "has 30000 characters" explain --profile h200_ep8 --tokens 8 --card "$(printf 'h%.0s' {1..30000})"
  expect 2 "the rows of 400000 tokens" tune --profile h200_tp8 --tokens 400000 --dry-run
  expect 2 "the rows of 400000 tokens" bench --profile h200_tp8 --sizes 400000
}

odd_files() {
  expect 2 "1 MiB" tune --dry-run --profile <(head -c 3000000 /dev/zero | tr '\0' ' ')
  expect 2 "1024 MiB" tune --profile h200_ep8 --dry-run --routing <(head -c 1100M /dev/zero)
  if "$chord" explain --profile h200_ep8 --tokens 8 >/dev/full 2>output; then false; fi
  grep -q "cannot write to standard output" output

  cp -r "$source/tables" .
  echo '{"format": 1, "arch": "sm90", "entries": []}' >linked.json
  chmod 664 linked.json
  ln -sf ../linked.json tables/sm90.json
  expect 0 "Selected" tune --replay
  [[ -L tables/sm90.json && $(stat -c %a linked.json) == 664 ]]
  cmp linked.json "$source/tables/sm90.json"
}

axes() {
  echo '{"num_experts": 4, "num_experts_per_tok": 1, "hidden_size": 64, "moe_intermediate_size": 64}' >config.json
  echo '{"counts": [[9, 9, 1, 1], [1, 1, 9, 9]]}' >layers.json
  local tune=(tune --model . --ep 2 --dry-run --routing)
  expect 0 "busiest rank 1.00x" "${tune[@]}" layers.json
  grep -q "read as steps,experts. If the first is the layers, pass --routing-axes layers,experts" output
  expect 0 "busiest rank 1.80x" "${tune[@]}" layers.json --routing-axes layers,experts
  echo '[[9, 1], [9, 1], [1, 9], [1, 9]]' >experts.json
  expect 0 "busiest rank 1.80x" "${tune[@]}" experts.json --routing-axes experts,layers
  expect 2 "'ranks' is not an axis" "${tune[@]}" layers.json --routing-axes ranks,experts
  expect 2 "its experts axis has 2 items" "${tune[@]}" layers.json --routing-axes experts,layers
  printf 'step,layer,slot,expert\n0,0,0,3\n' >routes.csv
  expect 2 "it looks like CSV: chord-convert-routing" "${tune[@]}" routes.csv
}

"$3"
