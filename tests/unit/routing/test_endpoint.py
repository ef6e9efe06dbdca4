import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from toolq.routing import EmbeddingError, EmbeddingsEndpoint, Router

TOOLS = [{"name": "sun"}, {"name": "rain"}, {"name": "fog"}]


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "path": self.path, "headers": self.headers})
        rows = [
            {"index": index, "embedding": [1, 0] if "rain" in text or text == "wet" else [0, 1]}
            for index, text in enumerate(request["input"])
        ]
        status, reply = self.server.replies.pop(0) if self.server.replies else (200, None)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write((reply or json.dumps({"data": rows[::-1]})).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.requests, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def model(request):
    """Vectors outlive a test, and a port may be used again."""
    return request.node.name


def test_texts_go_in_batches_and_come_back_in_order(server, model):
    endpoint = EmbeddingsEndpoint(server.url, model, api_key="sk-given", batch_size=2)
    assert Router(TOOLS, embedder=endpoint).select("wet")[0].name == "rain"
    assert [r["input"] for r in server.requests] == [["sun: ", "rain: "], ["fog: "], ["wet"]]
    first = server.requests[0]
    assert (first["path"], first["model"]) == ("/v1/embeddings", model)
    assert first["headers"]["Authorization"] == "Bearer sk-given"
    assert "sk-given" not in repr(endpoint)


def test_routers_share_the_vectors_of_one_model_only(server, model):
    for name in (model, model, f"{model}-large"):
        Router(TOOLS, embedder=EmbeddingsEndpoint(server.url, name))
    assert [request["model"] for request in server.requests] == [model, f"{model}-large"]


def test_the_environments_openai_key_is_not_sent(server, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    Router(TOOLS, embedder=EmbeddingsEndpoint(server.url, model))
    assert "sk-for-openai" not in str(server.requests[0]["headers"])


def test_a_rate_limit_is_waited_out(server, model):
    server.replies.append((429, "{}"))
    router = Router(TOOLS, embedder=EmbeddingsEndpoint(server.url, model))
    assert router.select("wet")[0].name == "rain"


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (404, '{"error": {"message": "no such model"}}', "no such model"),
        (200, "<html>", "holds no embeddings"),
        (200, '{"ok": true}', "holds no embeddings"),
        (200, '{"data": [{"embedding": [1]}]}', "a vector for each of 3"),
    ],
)
def test_a_bad_reply_is_an_embedding_error(server, model, status, reply, message):
    server.replies.append((status, reply))
    with pytest.raises(EmbeddingError, match=message):
        Router(TOOLS, embedder=EmbeddingsEndpoint(server.url, model))
