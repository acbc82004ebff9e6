"""Two other clients must give the reply that `chat_turn` gives: check_clients.py MODEL."""

import os
import re
import subprocess
import sys

from patchq_engine import Context, Model, chat_turn
from patchq_engine.raw import LIB_DIR

MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]


def by_llama_cpp_python(path):
    """Importing patchq_engine has loaded the backends, which llama-cpp-python would not find."""
    os.environ["LLAMA_CPP_LIB_PATH"] = str(LIB_DIR)
    from llama_cpp import Llama

    reply = Llama(path, verbose=False).create_chat_completion(MESSAGES, temperature=0, max_tokens=20)
    return reply["choices"][0]["message"]["content"]


def by_openai(path):
    from openai import OpenAI

    command = ["llama-server", "-m", path, "--host", "127.0.0.1", "--port", "0", "--offline"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            found = (re.search(r"listening on (http://127\.0\.0\.1:\d+)", line) for line in server.stdout)
            client = OpenAI(base_url=f"{next(filter(None, found))[1]}/v1", api_key="unused")
            reply = client.chat.completions.create(model="any", messages=MESSAGES, temperature=0, max_tokens=20)
        finally:
            server.kill()
    return reply.choices[0].message.content


def main(path):
    os.environ["no_proxy"] = "127.0.0.1"
    replies = {
        "chat_turn": chat_turn(Context(Model(path)), MESSAGES, 20).finish().text,
        "llama-cpp-python": by_llama_cpp_python(path),
        "the OpenAI client": by_openai(path),
    }
    for name, text in replies.items():
        print(f"{name:20}{text!r}")
    if len(set(replies.values())) > 1 or "Paris" not in replies["chat_turn"]:
        sys.exit("error: the replies differ, or do not name Paris")


if __name__ == "__main__":
    main(sys.argv[1])
