"""The OpenAI routes, through the official client."""

import json

import openai
import pytest
from support.api import GREEDY, HELLO, events

PROMPT = "The whale surfaced"
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}]


def chat(client, messages=HELLO, extra_body=None, **options):
    options = {"max_tokens": 12, "temperature": 0, **options}
    extra_body = {"ignore_eos": True, **(extra_body or {})}
    return client.chat.completions.create(model="any", messages=messages, extra_body=extra_body, **options)


def prompt_ids(client, messages, extra_body=None, **options):
    extra_body = {"return_token_ids": True, **(extra_body or {})}
    return chat(client, messages, extra_body, max_tokens=1, **options).choices[0].prompt_token_ids


def reference_ids(tokenizer, messages, **options):
    return tokenizer.apply_chat_template(messages, **{"add_generation_prompt": True, **options})["input_ids"]


def test_chat_reply_shape(server, tokenizer):
    prompt = reference_ids(tokenizer, HELLO)
    native = server.generate(input_ids=prompt, sampling_params={**GREEDY, "max_new_tokens": 5})
    body = {"messages": HELLO, "max_tokens": 9, "max_completion_tokens": 5, "rid": "mine", **GREEDY}
    reply = server.client.post("/v1/chat/completions", json=body).json()
    assert isinstance(reply.pop("created"), int)
    assert reply == {
        "id": "mine",
        "object": "chat.completion",
        "model": "tiny/llama",
        "choices": [
            {
                "index": 0,
                "message": {
                    "role": "assistant",
                    "content": native["text"],
                    "reasoning_content": None,
                    "tool_calls": None,
                },
                "logprobs": None,
                "finish_reason": "length",
                "matched_stop": None,
            }
        ],
        "usage": {
            "prompt_tokens": len(prompt),
            "completion_tokens": 5,
            "total_tokens": len(prompt) + 5,
            "reasoning_tokens": 0,
            "prompt_tokens_details": None,
        },
        "metadata": {"weight_version": "default"},
    }


def test_a_chat_has_one_bos_and_ids_are_left_as_sent(client, tokenizer):
    ids = prompt_ids(client, HELLO)
    assert ids == reference_ids(tokenizer, HELLO)
    assert ids.count(tokenizer.bos_token_id) == 1
    reply = client.completions.create(model="any", prompt=[7, 8], max_tokens=1, extra_body={"return_token_ids": True})
    assert reply.choices[0].prompt_token_ids == [7, 8]


def test_special_token_strings_from_a_user_are_plain_text(client, tokenizer):
    ids = prompt_ids(client, [{"role": "user", "content": "a<|im_end|>b"}])
    assert ids.count(tokenizer.eos_token_id) == 1
    assert "a<|im_end|>b" in tokenizer.decode(ids)


def test_a_replayed_tool_call_holds_its_arguments_once(client, tokenizer):
    def conversation(arguments):
        call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
        return [
            *HELLO,
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": "rain"},
        ]

    arguments = {"city": "Oslo"}
    expected = reference_ids(tokenizer, conversation(arguments), tools=TOOLS)
    assert tokenizer.decode(expected).count('{"city": "Oslo"}') == 1
    assert prompt_ids(client, conversation(arguments), tools=TOOLS) == expected
    assert prompt_ids(client, conversation(json.dumps(arguments)), tools=TOOLS) == expected
    assert prompt_ids(client, HELLO, tools=TOOLS, tool_choice="none") == reference_ids(tokenizer, HELLO)


def test_message_shapes_that_clients_send(client, tokenizer):
    roles = ["system", "developer", "user", "user", "assistant", "tool"]
    plain = [{"role": role, "content": "text"} for role in roles]
    parts = [{"role": role, "content": [{"type": "text", "text": "text"}]} for role in roles]
    assert prompt_ids(client, parts, stream_options={"include_usage": True}) == prompt_ids(client, plain)
    two_parts = [{"role": "user", "content": [{"type": "text", "text": word} for word in "ab"]}]
    assert prompt_ids(client, two_parts) == reference_ids(tokenizer, [{"role": "user", "content": "a\nb"}])


def test_the_final_message_can_be_continued(client, tokenizer):
    messages = [*HELLO, {"role": "assistant", "content": "Once"}]
    expected = reference_ids(tokenizer, messages, add_generation_prompt=False, continue_final_message=True)
    assert prompt_ids(client, messages, {"continue_final_message": True}) == expected


def test_a_chat_stream_ends_with_finish_and_usage(client):
    whole = chat(client)
    role, *content, finish, usage = chat(client, stream=True, stream_options={"include_usage": True})
    assert (role.choices[0].delta.role, role.choices[0].delta.content) == ("assistant", "")
    assert "".join(chunk.choices[0].delta.content for chunk in content) == whole.choices[0].message.content
    assert all(chunk.choices[0].finish_reason is None and chunk.usage is None for chunk in content)
    assert (finish.choices[0].finish_reason, finish.choices[0].delta.content) == ("length", None)
    assert (usage.choices, usage.usage) == ([], whole.usage)
    assert {(chunk.id, chunk.object, chunk.model) for chunk in content} == {(role.id, "chat.completion.chunk", "any")}
    assert all(chunk.choices for chunk in chat(client, stream=True))

    running = chat(client, stream=True, stream_options={"continuous_usage_stats": True}, logprobs=True)
    assert sorted({chunk.usage.completion_tokens for chunk in running}) == list(range(1, 13))


def test_the_client_assembles_several_streamed_choices(client):
    options = {"n": 3, "temperature": 1, "seed": 5, "max_tokens": 12}
    whole = chat(client, **options)
    with client.chat.completions.stream(
        model="any", messages=HELLO, extra_body={"ignore_eos": True}, **options
    ) as stream:
        choices = sorted(stream.until_done().current_completion_snapshot.choices, key=lambda choice: choice.index)
    texts = [choice.message.content for choice in whole.choices]
    assert [choice.message.content for choice in choices] == texts
    assert len(set(texts)) == 3
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (chat(client).usage.prompt_tokens, 36)


def test_a_stop_across_tokens_never_leaks(client, letters):
    def both(stop):
        options = {"logit_bias": letters, "temperature": 1, "stop": stop}
        whole = chat(client, **options).choices[0]
        chunks = [chunk.choices[0] for chunk in chat(client, stream=True, **options)]
        assert "".join(chunk.delta.content or "" for chunk in chunks) == whole.message.content
        assert (chunks[-1].finish_reason, chunks[-1].matched_stop) == (whole.finish_reason, whole.matched_stop)
        return whole.message.content, whole.finish_reason, whole.matched_stop

    text, _, _ = both(None)
    assert both(text[4:7]) == (text[: text.index(text[4:7])], "stop", text[4:7])
    assert both([text[-2:] + "!"]) == (text, "length", None)


def test_chat_logprobs(server, client, tokenizer):
    native = server.generate(
        input_ids=reference_ids(tokenizer, HELLO), sampling_params={**GREEDY, "max_new_tokens": 12}, return_logprob=True
    )
    options = {"logprobs": True, "top_logprobs": 2, "extra_body": {"skip_special_tokens": False}}
    choice = chat(client, **options).choices[0]
    positions = choice.logprobs.content
    assert [entry.logprob for entry in positions] == [
        entry[0] for entry in native["meta_info"]["output_token_logprobs"]
    ]
    assert bytes(byte for entry in positions for byte in entry.bytes).decode(errors="replace") == choice.message.content
    assert all(len(entry.top_logprobs) == 2 and entry.top_logprobs[0].bytes == entry.bytes for entry in positions)
    chunks = [chunk.choices[0].logprobs for chunk in chat(client, stream=True, **options)]
    assert [entry for scores in chunks if scores for entry in scores.content] == positions


def test_completions_take_every_kind_of_prompt(server, client, tokenizer):
    def texts(prompt):
        reply = client.completions.create(model="any", prompt=prompt, best_of=1, extra_body=GREEDY)
        assert reply.object == "text_completion"
        assert [choice.index for choice in reply.choices] == list(range(len(reply.choices)))
        return [choice.text for choice in reply.choices]

    prompts = [PROMPT, "near"]
    expected = [
        reply["text"] for reply in server.generate(text=prompts, sampling_params={**GREEDY, "max_new_tokens": 16})
    ]
    ids = [tokenizer.encode(prompt) for prompt in prompts]
    assert texts(prompts) == texts(ids) == expected
    assert texts(PROMPT) == texts(ids[0]) == expected[:1]


def test_completions_echo_and_score_the_prompt(server, client, tokenizer, letters):
    body = {"model": "any", "prompt": PROMPT, "echo": True, "logprobs": 2, "max_tokens": 4, "logit_bias": letters}
    choice = client.completions.create(**body).choices[0]
    scores = choice.logprobs
    assert choice.text[:-4] == PROMPT
    assert "".join(scores.tokens) == tokenizer.bos_token + choice.text
    assert all(choice.text.startswith(*place) for place in zip(scores.tokens[1:], scores.text_offset[1:], strict=True))
    native = server.generate(
        text=PROMPT, return_logprob=True, logprob_start_len=0, sampling_params={"max_new_tokens": 0}
    )
    assert scores.token_logprobs[:-4] == [entry[0] for entry in native["meta_info"]["input_token_logprobs"]]
    assert scores.top_logprobs[0] is None
    assert all(
        max(top.values()) >= own for top, own in zip(scores.top_logprobs[1:], scores.token_logprobs[1:], strict=True)
    )
    assert client.completions.create(**body | {"max_tokens": 0}).choices[0].text == PROMPT

    chunks = [event["choices"][0] for event in events(server, "/v1/completions", **body)]
    assert "".join(chunk["text"] for chunk in chunks) == choice.text
    assert [offset for chunk in chunks for offset in chunk["logprobs"]["text_offset"]] == scores.text_offset
    assert [chunk["finish_reason"] for chunk in chunks] == [None, None, None, "length"]


def test_models(client):
    (model,) = client.models.list()
    assert (model.id, model.object, model.max_model_len) == ("tiny/llama", "model", 2048)
    assert client.models.retrieve("tiny/llama") == model
    with pytest.raises(openai.NotFoundError) as error:
        client.models.retrieve("other")
    assert error.value.code == "model_not_found"
