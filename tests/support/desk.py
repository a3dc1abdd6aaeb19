"""A person with a token, at one thread of a server."""

from functools import cache


@cache
def key(server, name, *roles):
    return {"x-api-key": server.token(name, *roles)}


class Desk:
    """One person's view of one thread."""

    def __init__(self, server, thread, name, *roles):
        self.http, self.path, self.headers = server.http, f"/threads/{thread}", key(server, name, *roles)

    def get(self, path):
        return self.http.get(f"{self.path}/{path}", headers=self.headers).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(f"{self.path}/{path}", json=body, headers=self.headers)

    @property
    def head(self):
        return self.get("state")["checkpoint_id"]

    def answer(self, **body):
        run = self.post("answer", expect=self.head, **body).raise_for_status().json()
        return self.get(f"runs/{run['run_id']}/join")
