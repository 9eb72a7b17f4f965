from support.api import openai_client
from support.server import Server, run_minke


def test_a_real_model_streams_sensible_text(real_model):
    question = "What is the capital of France?"
    with Server(real_model, "--context-length", 512) as server, openai_client(server) as client:
        stream = client.chat.completions.create(
            model="any", messages=[{"role": "user", "content": question}], temperature=0, max_tokens=200, stream=True
        )
        choices = [chunk.choices[0] for chunk in stream]
        text = "".join(choice.delta.content or "" for choice in choices)
        assert "Paris" in text
        assert "<|" not in text
        assert len(choices) > 4
        assert choices[-1].finish_reason == "stop"

        chat = run_minke("chat", "--url", server.url, "--temperature", 0, "--max-tokens", 16, input=question)
        assert "Paris" in chat.stdout
