<?xml version="1.0" encoding="utf-8"?>
{% set failures = cases | selectattr("result", "eq", "failure") | list | length %}
{% set skipped = cases | selectattr("result", "eq", "skipped") | list | length %}
<testsuites>
  <testsuite name="patchq {{ report.target }}" tests="{{ cases | length }}" failures="{{ failures }}" errors="0" skipped="{{ skipped }}">
  {% for case in cases %}
    {% set runs = case.patch.runs if case.patch else [] %}
    <testcase classname="patchq.{{ report.target }}" name="{{ case.file }}" time="{{ runs | sum("seconds") | round(2) }}">
      {% if case.result %}
      <{{ case.result }} message="{{ case.message }}">{{ case.patch.remedy if case.patch }}</{{ case.result }}>
      {% endif %}
      <system-out>
{% for finding in case.get("findings", []) %}
{{ finding.level }}: {{ finding.file }}:{{ finding.line }}: {{ finding.message }} [{{ finding.rule }}]
{{ (finding.detail ~ "\n" ~ finding.remedy) | trim }}
{% endfor %}
{% for run in runs %}
=== {{ run.label }}: {{ run.outcome }}
{{ run.output }}
{% endfor %}
      </system-out>
    </testcase>
  {% endfor %}
  </testsuite>
</testsuites>
