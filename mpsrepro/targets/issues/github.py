"""Fetch an issue's thread, or one comment, through GitHub's REST API."""

import logging
import os
import re
from datetime import datetime
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from mpsrepro.common.errors import InputError
from mpsrepro.common.text import loggable
from mpsrepro.data.repro import Repro
from mpsrepro.targets.issues.thread import Post, report_repros

logger = logging.getLogger(__name__)

ISSUE_URL = re.compile(
    r"(?P<site>https?://(?:www\.)?(?P<host>[^/:@]+)(?::\d+)?)/(?P<repo>\w[\w.-]*/(?!\.\.?/)[\w.-]+)"
    r"/(?:issues|pull)/(?P<number>\d+)/?(?:\?[^#]*)?(?:#issuecomment-(?P<comment>\d+)|#.*)?",
    re.ASCII,
)
PUBLIC_API = "https://api.github.com"
PAGE_LIMIT = 50
TIMEOUT_SECONDS = 30
T = TypeVar("T")


class GitHubPost(msgspec.Struct):
    """An issue or a comment."""

    id: int = 0
    title: str | None = None
    body: str | None = None

    @property
    def text(self) -> str:
        return (self.body or "").replace("\r\n", "\n")


def issue_repros(url: str) -> list[Repro]:
    api = (os.environ.get("GITHUB_API_URL") or PUBLIC_API).rstrip("/")
    link = ISSUE_URL.fullmatch(url)
    if not link:
        raise InputError(f"{url} is not a GitHub issue or comment: save the page's text, and give that file")
    host = link["host"].lower()
    if host != "github.com" and not re.match(rf"https?://(api\.)?{re.escape(host)}([:/]|$)", api):
        raise InputError(f"{host} is not GitHub: for GitHub Enterprise, set GITHUB_API_URL")
    name, page = f"{link['repo']}#{link['number']}", f"{link['site']}/{link['repo']}/issues/{link['number']}"
    issues = f"{api}/repos/{link['repo']}/issues"
    issue = decoded(get(f"{issues}/{link['number']}", name), GitHubPost)
    comments = all_comments(f"{issues}/{link['number']}/comments?per_page=100", name)

    def post(comment: GitHubPost) -> Post:
        anchor = f"issuecomment-{comment.id}"
        return Post(f"{name}/{anchor}", comment.text, f"{page}#{anchor}", issue.title)

    opening = Post(name, issue.text, page, issue.title)
    if not link["comment"]:
        return report_repros([opening, *map(post, comments)])
    wanted = decoded(get(f"{issues}/comments/{link['comment']}", f"that comment on {name}"), GitHubPost)
    return report_repros([post(wanted)], [opening, *(post(c) for c in comments if c.id < wanted.id)])


def all_comments(url: str, name: str) -> list[GitHubPost]:
    comments: list[GitHubPost] = []
    origin = "{0.scheme}://{0.netloc}/".format(urlsplit(url))
    for _ in range(PAGE_LIMIT):
        response = get(url, f"the comments on {name}")
        comments += decoded(response, list[GitHubPost])
        if "next" not in response.links:
            return comments
        url = response.links["next"]["url"]
        if not url.startswith(origin):  # The token would go with the request.
            raise InputError(f"the next page of comments on {name} is not at {origin}, so it was not fetched")
    raise InputError(f"{name} has more pages of comments than the limit of {PAGE_LIMIT}")


def get(url: str, what: str) -> requests.Response:
    """A successful response. On a redirect to another host or port, requests drops the token."""
    headers = {"Accept": "application/vnd.github+json", "User-Agent": "mpsrepro"}
    try:
        response = requests.get(url, headers=headers, auth=with_token, timeout=TIMEOUT_SECONDS)
    except (requests.RequestException, ValueError) as error:
        cause = type(error).__name__
        raise InputError(f"cannot reach {url} ({cause}): save the report as a file, and give that") from error
    logger.info("GET %s: %d", loggable(url), response.status_code)
    if not response.ok:
        raise InputError(refusal(response, what))
    return response


def with_token(request: requests.PreparedRequest) -> requests.PreparedRequest:
    if token := os.environ.get("GITHUB_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise InputError("GITHUB_TOKEN has characters that no token has")
        request.headers["Authorization"] = f"Bearer {token}"
    return request


def refusal(response: requests.Response, what: str) -> str:
    status, headers = response.status_code, response.headers
    limited = headers.get("X-RateLimit-Remaining") == "0" or "rate limit" in response.text.lower()
    if status == 429 or (status == 403 and (limited or "Retry-After" in headers)):
        advice = "" if os.environ.get("GITHUB_TOKEN") else ", or set GITHUB_TOKEN for a higher one"
        return f"GitHub's rate limit is used up: try again {reset_time(response)}{advice}"
    if status == 401:
        return "GitHub refused GITHUB_TOKEN (401): renew it, or unset it for a public repository"
    if status in (404, 410):
        return f"{what} was not found ({status}): check the URL; a private repository needs GITHUB_TOKEN"
    return f"GitHub answered {status} {response.reason} for {what}"


def reset_time(response: requests.Response) -> str:
    wait, reset = (response.headers.get(name, "") for name in ("Retry-After", "X-RateLimit-Reset"))
    if wait.isdecimal():
        return f"in {wait} seconds"
    return f"at {datetime.fromtimestamp(int(reset)):%H:%M}" if re.fullmatch(r"\d{1,10}", reset) else "later"


def decoded(response: requests.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{response.url} did not answer as GitHub's API does: {error}") from error
