#include "text/builtin_templates.h"

namespace minke {
namespace {

// DeepSeek publishes this format as Python, which minke does not run. The text about tools is part of the format: the
// model was trained on these very words and blank lines.
constexpr std::string_view kDeepseekV32 = R"jinja(
{%- macro describe_tools() %}
{{- '\n\n' }}## Tools

You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your reply to the user:
<｜DSML｜function_calls>
<｜DSML｜invoke name="$FUNCTION_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$FUNCTION_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜function_calls>

String and scalar parameters should be specified as is without any escaping or quotes, while lists and objects should use JSON format. The "string" attribute should be set to "true" for string type parameters and "false" for other types (numbers, booleans, arrays, objects).

If the thinking_mode is enabled, then after function results you should strongly consider outputting a thinking block. Here is an example:

<｜DSML｜function_calls>
...
</｜DSML｜function_calls>

<function_results>
...
</function_results>

<think>...thinking about results</think>

Here are the functions available in JSONSchema format:
<functions>
{% for tool in tools %}
{{ tool.function | tojson }}
{% endfor %}
</functions>
{% endmacro %}

{%- macro write_call(call) %}
<｜DSML｜invoke name="{{ call.name }}">
{% for name, value in call.arguments.items() %}
<｜DSML｜parameter name="{{ name }}" string="{{ (value is string) | tojson }}">
{{- value if value is string else value | tojson }}</｜DSML｜parameter>
{% else %}

{% endfor %}
</｜DSML｜invoke>
{% endmacro %}

{#- Only the turn since the last user message keeps its reasoning. #}
{%- set turn = namespace(start=-1) %}
{%- for message in messages %}
  {%- if message.role == 'user' %}{% set turn.start = loop.index0 %}{% endif %}
{%- endfor %}

{{- '<｜begin▁of▁sentence｜>' }}
{%- if tools and messages[0].role != 'system' %}{{ describe_tools() }}{% endif %}
{%- for message in messages %}
  {%- set reasons = thinking | default(enable_thinking) and loop.index0 >= turn.start %}
  {%- set answered = add_generation_prompt or not loop.last %}
  {%- set opening = '<think>' if reasons else '</think>' %}
  {%- if message.role == 'system' %}
    {{- message.content }}
    {%- if tools and loop.first %}{{ describe_tools() }}{% endif %}
  {%- elif message.role == 'user' %}
    {{- '<｜User｜>' + message.content }}
    {%- if answered %}{{ '<｜Assistant｜>' + opening }}{% endif %}
  {%- elif message.role == 'assistant' %}
    {%- if reasons %}{{ message.reasoning_content | default('') + '</think>' }}{% endif %}
    {{- message.content }}
    {%- if message.tool_calls %}
      {{- '\n\n<｜DSML｜function_calls>\n' }}
      {%- for call in message.tool_calls %}{{ write_call(call.function) }}{% endfor %}
      {{- '</｜DSML｜function_calls>' }}
    {%- endif %}
    {{- '<｜end▁of▁sentence｜>' }}
  {%- elif message.role == 'tool' %}
    {%- if loop.first or loop.previtem.role != 'tool' %}
      {%- if loop.first or not loop.previtem.tool_calls %}
        {{- raise_exception('A tool message must follow an assistant message that calls a tool.') }}
      {%- endif %}
      {{- '\n\n<function_results>' }}
    {%- endif %}
    {{- '\n<result>' + message.content + '</result>' }}
    {%- if loop.last or loop.nextitem.role != 'tool' %}
      {{- '\n</function_results>' }}
      {%- if answered %}{{ '\n\n' + opening }}{% endif %}
    {%- endif %}
  {%- else %}
    {{- raise_exception('DeepSeek-V3.2 has no role ' + message.role + '.') }}
  {%- endif %}
{%- endfor %})jinja";

}  // namespace

std::string_view builtin_template(std::string_view model_type) {
  return model_type == "deepseek_v32" ? kDeepseekV32 : "";
}

}  // namespace minke
