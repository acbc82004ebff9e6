# Sourced by the scripts that run a small C++ program against the ggml of the CPU wheel.

# run_ggml_program SOURCE [ARGUMENT...]
run_ggml_program() {
    local wheel lib program
    wheel=$(patchq build)
    python -m pip install --quiet "$wheel"
    lib=$(python -c 'from patchq_engine.raw import LIB_DIR; print(LIB_DIR)')
    program=.patchq/$(basename "$1" .cpp)
    "${CXX:-c++}" -std=c++17 -O1 -I"$(patchq source)/ggml/include" "$1" -L"$lib" -Wl,-rpath,"$lib" -lggml-cpu -lggml-base -o "$program"
    "$program" "${@:2}"
}
