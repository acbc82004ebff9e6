# Sourced by the scripts that run a C++ program against the ggml of the CPU wheel.

# Installs the wheel, and sets `lib` to the folder of its libraries.
install_ggml() {
    install_engine
    lib=$(python -c 'from patchq_engine.raw import LIB_DIR; print(LIB_DIR)')
}

# compile_ggml_program SOURCE PROGRAM [OPTION...], after install_ggml
compile_ggml_program() {
    "${CXX:-c++}" -std=c++17 -O1 -I"$(patchq source)/ggml/include" "$1" -o "$2" -L"$lib" -Wl,-rpath,"$lib" "${@:3}" -lggml-base
}

# run_ggml_program SOURCE [ARGUMENT...]
run_ggml_program() {
    local program
    program=.patchq/$(basename "$1" .cpp)
    install_ggml
    compile_ggml_program "$1" "$program" -lggml-cpu
    "$program" "${@:2}"
}
