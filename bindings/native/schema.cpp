#include "schema.h"

#include "common.h"
#include "json-schema-to-grammar.h"

const char * patchq_schema_to_grammar(const char * schema, bool * is_grammar) {
    static thread_local std::string text;

    try {
        text = json_schema_to_grammar(common_json::parse(schema), /* force_gbnf */ true);
        *is_grammar = true;
    } catch (const std::exception & error) {
        text = error.what();
        *is_grammar = false;
    }
    return text.c_str();
}

// The converter needs these three from common.cpp, which would bring the rest of that library with it.

std::string string_join(const std::vector<std::string> & values, const std::string & separator) {
    std::string joined;
    for (const auto & value : values) {
        joined += &value == &values.front() ? value : separator + value;
    }
    return joined;
}

std::vector<std::string> string_split(const std::string & text, const std::string & delimiter) {
    std::vector<std::string> parts;
    for (size_t start = 0; start <= text.size(); start += parts.back().size() + delimiter.size()) {
        parts.push_back(text.substr(start, text.find(delimiter, start) - start));
    }
    return parts;
}

std::string string_repeat(const std::string & text, size_t count) {
    return string_join(std::vector<std::string>(count, text), "");
}
