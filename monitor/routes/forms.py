"""What the page's forms post to. No action is dropped without a word, and none loses its note."""

import time
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, Request
from fastapi.responses import RedirectResponse, Response
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from monitor.backend.fleet import Backend
from monitor.routes.access import address_of
from monitor.routes.pages import NAME_COOKIE, page
from monitor.web.logins import LOGIN_SECONDS, Logins
from monitor.web.models import ActionView
from monitor.web.requests import FIELDS, Command, Id, Undo, epoch_of

_IRREVERSIBLE = ("reset", "rename", "retire")
_FAR_AHEAD = 30 * 86400  # a silence that starts later may have a mistyped date


async def _fields(request: Request) -> dict[str, str]:
    """Fields that were left empty are left out."""
    request.state.form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    return dict(request.state.form)


Form = Annotated[dict[str, str], Depends(_fields)]


def forms(backend: Backend, logins: Logins) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post("/actions")
    def act(request: Request, form: Form) -> Response:
        place, by = form.get("back", ""), request.state.user.name or Undo(by=form.get("by", "")).by
        if "undo" in form:
            id = TypeAdapter(Id).validate_python(form["undo"])
            action = backend.undo(id, by, Undo.model_validate({"seen": form.get("seen")}).seen)
        else:
            command = _command(form).model_copy(update={"by": by})
            if command.type in _IRREVERSIBLE and "sure" not in form:
                return _ask(request, form)
            start = epoch_of(command.start, backend.config.timezone)
            if start and start > time.time() + _FAR_AHEAD and "sure" not in form:
                return _ask(request, form, start=start)
            action = backend.act(command)
            if command.new_name:
                place = "station?" + urlencode({"name": command.new_name})
            elif command.type == "retire":
                place = ""
        response = _go(f"{place}{'&' if '?' in place else '?'}done={action.id}")
        if not request.state.user.name:
            response.set_cookie(NAME_COOKIE, quote(by, safe=""), 365 * 86400, httponly=True)
        return response

    @router.get("/login")
    async def login_page(request: Request) -> Response:
        return _go("") if request.state.user else _login_page(request, 200, "", {})

    @router.post("/login")
    async def log_in(request: Request, form: Form) -> Response:
        token = form.get("token", "").encode()
        if not logins.holder_of(token, address_of(request)):
            return _login_page(request, 401, "that token is not valid", form)
        if pending := dict(parse_qsl(form.get("pending", ""))):
            response = _ask(request, pending, "You are logged in again. This is not done yet.")
        else:
            response = _go(form.get("back", ""))
        # Lax, since a link in a chat app comes from another site. With no path, the cookie
        # belongs to the folder that the browser sees, which is the proxy's prefix.
        response.set_cookie(
            logins.cookie_name,
            logins.begin(token),
            LOGIN_SECONDS,
            path=None,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="lax",
        )
        return response

    @router.post("/logout")
    async def log_out(request: Request) -> Response:
        logins.end(request.cookies.get(logins.cookie_name, ""))
        response = _go("login")
        response.set_cookie(logins.cookie_name, max_age=0, path=None)
        response.delete_cookie(NAME_COOKIE)
        return response

    return router


def conflict_page(request: Request, other: ActionView) -> Response:
    """Shows a colleague's action, and offers to send the form again in spite of that one."""
    return _ask(request, request.state.form | {"seen": str(other.id)}, status=409, other=other)


async def refusal_page(request: Request, status: int, text: str) -> Response:
    path, form = request.scope["path"], getattr(request.state, "form", {})
    if status == 401 and request.method == "POST":
        try:
            form = await _fields(request)
        except HTTPException as error:  # too long to be one of our forms
            return page(request, "error.html", error.status_code, text=error.detail, form={})
        why = "your login had ended, so nothing was done. Log in to send it again"
        return _login_page(request, status, why, {"pending": urlencode(form)})
    if status == 401:
        return page(request, "login.html", status, text="", pending="")
    if path == "/login":
        return _login_page(request, status, text, form)
    return page(request, "error.html", status, text=text, form=form)


def _command(form: dict[str, str]) -> Command:
    """One form serves all of a view's buttons, so it holds other actions' fields too."""
    needed, optional = FIELDS.get(form.get("type", ""), (set(), set()))
    if form.get("type") == "false_alarm":
        optional = optional - {"duration"}  # that field is the silence's
    names = {"type", "note"} | needed | optional
    return Command.model_validate({name: form[name] for name in names & form.keys()})


def _ask(
    request: Request, form: dict[str, str], why: str = "", status: int = 200, **details: Any
) -> Response:
    return page(request, "confirm.html", status, form=form, why=why, **details)


def _login_page(request: Request, status: int, text: str, form: dict[str, str]) -> Response:
    back, pending = form.get("back", ""), form.get("pending", "")
    return page(request, "login.html", status, text=text, here=back, pending=pending)


def _go(place: str) -> Response:
    """`place` comes from a form. After the leading dot it can only be a path on this host."""
    return RedirectResponse("./" + place, 303)
