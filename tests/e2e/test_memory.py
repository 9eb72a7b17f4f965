"""The plan against the peak that the kernel reports."""

import http.client
import json

import pytest
from support.faults import peak_bytes
from support.server import Server, dummy, plan

WIDE_MTP = {"hidden_size": 2048, "num_hidden_layers": 1, "num_nextn_predict_layers": 1}


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        # Every slot is filled, since the plan counts a request on each.
        ("tiny_llama", ["--max-running-requests", 16, "--max-total-tokens", 32768]),
        ("tiny_llama", ["--context-length", 32, "--device", "reference", *dummy(vocab_size=60000)]),
        ("tiny_llama", ["--context-length", 256, "--kt-cpuinfer", 4, *dummy(hidden_size=768, intermediate_size=8192)]),
        ("tiny_llama", ["--speculative-algorithm", "NEXTN", "--context-length", 512, *dummy(**WIDE_MTP)]),
        ("real_model", ["--context-length", 64, "--quantization", "w8a8_int8"]),
    ],
    ids=["tiny", "reference", "wide", "mtp", "real-int8"],
)
def test_the_peak_under_a_full_pool_is_within_a_tenth_of_the_plan(request, model, flags):
    folder = request.getfixturevalue(model)
    report = plan(folder, *flags)
    context, pool = report["limits"]["context"], report["limits"]["pool_tokens"]
    with Server(folder, *flags) as server:
        prompts = [[5 + slot] * (context - 8) for slot in range(pool // context)]
        replies = server.generate(input_ids=prompts, sampling_params={"max_new_tokens": 8, "ignore_eos": True})
        assert [len(reply["output_ids"]) for reply in replies] == [8] * len(prompts)
        print(f"{peak_bytes(server)} bytes of {report['host']['planned_bytes']}")
        assert peak_bytes(server) == pytest.approx(report["host"]["planned_bytes"], rel=0.1)


def test_a_full_context_waiting_on_every_default_slot_is_within_the_plan(tiny_llama):
    report = plan(tiny_llama)
    slots, context = report["limits"]["running_requests"], report["limits"]["context"]
    with Server(tiny_llama, "--drain-timeout", 0) as server:
        clients = [http.client.HTTPConnection("127.0.0.1", server.port) for _ in range(slots)]
        replies = []
        for slot, client in enumerate(clients):
            body = {"input_ids": [3 + slot] * (context - 8), "stream": True, "sampling_params": {"max_new_tokens": 8}}
            client.request("POST", "/generate", json.dumps(body))
            replies.append(client.getresponse())
        assert {reply.status for reply in replies} == {200}
        assert peak_bytes(server) <= 1.03 * report["host"]["planned_bytes"]
