# Sourced after environment.sh, by scripts that convert a model from Hugging Face. That needs PyTorch, which goes into
# a temporary environment, $work/env.

# make_converter [PACKAGE...]
make_converter() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    echo "Installing PyTorch and transformers for the conversion" >&2
    python -m venv "$work/env"
    "$work/env/bin/pip" install --quiet torch==2.13.0 transformers==4.57.6 sentencepiece "$@"
}

# convert REPOSITORY OUTPUT FILE...: fetches those files into $work/weights, and writes the model in F16.
convert() {
    local repository=$1 output=$2 source_tree
    shift 2
    source_tree=$(patchq source)
    rm -rf "$work/weights"
    "$work/env/bin/hf" download "$repository" "$@" --quiet --local-dir "$work/weights" >/dev/null
    echo "Converting to $output" >&2
    "$work/env/bin/python" -B "$source_tree/convert_hf_to_gguf.py" "$work/weights" \
        --outtype f16 --outfile "$work/model.gguf" 2> "$work/log" || { cat "$work/log" >&2; exit 1; }
    mkdir -p "$(dirname "$output")"
    mv "$work/model.gguf" "$output"
}
