const char *line_end(void) {
    return "\n";
}
