"""Console authentication. Independent cookies identify a browser as the owner and as a device."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated

from aiohttp import web
from cachetools import FIFOCache
from pydantic import BaseModel, Field

from gateway.admin.operations.restart import RestartSignal
from gateway.console.repository import LoginRepository, LoginSession, validate_password
from gateway.console.request_security import ConsoleHttpError
from gateway.core.clock import Clock
from gateway.core.declarations import Json
from gateway.core.errors import AdminError, HearthError
from gateway.core.rate_limit import TokenBucket
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Device, DeviceRegistry, Enrollment
from gateway.fleet.person_registry import MAX_NAME_CHARS, PersonRegistry, normalize_name
from gateway.fleet.visibility import VisibleOwnerIds, list_visible_owners

SESSION_COOKIE, DEVICE_COOKIE = "__Host-hearth-owner", "__Host-hearth-device"
COOKIE_MAX_AGE_SECONDS = 400 * 86_400  # the browsers' maximum; renewed on each page load
REVEAL_TTL_SECONDS = 15 * 60
PER_ADDRESS_LIMIT = (5, 1 / 60)  # (burst, refill per second) of failed password attempts
GLOBAL_LIMIT = (60, 1 / 20)  # counts all attempts, since one host can use many addresses
MAX_TRACKED_ADDRESSES = 1000

FormField = Annotated[str, Field(max_length=1000)]


class AuthForm(BaseModel, frozen=True, extra="forbid"):
    code: FormField = ""
    name: FormField = ""
    password: FormField = ""
    new_password: FormField = ""
    browser: Annotated[str, Field(max_length=40)] = "browser"
    session: FormField = ""


@dataclass
class ConsoleRequest:
    """The credentials of one HTTP request."""

    address: str
    session_cookie: str = field(repr=False)
    session: LoginSession | None
    device: Device | None = None
    cookies: dict[str, str] = field(default_factory=dict)  # for the response; an empty value deletes one

    def require_session(self) -> LoginSession:
        if not self.session:
            raise ConsoleHttpError(401, "signed_out", "Sign in first.")
        return self.session

    def write_cookies(self, response: web.StreamResponse) -> None:
        for name, value in self.cookies.items():
            max_age = COOKIE_MAX_AGE_SECONDS if value else 0
            response.set_cookie(name, value, max_age=max_age, secure=True, httponly=True, samesite="Strict")


class LoginRateLimiter:
    def __init__(self, logins: LoginRepository) -> None:
        self._logins = logins
        self._global_bucket = TokenBucket(*GLOBAL_LIMIT)
        self._buckets: FIFOCache[str, TokenBucket] = FIFOCache(MAX_TRACKED_ADDRESSES)
        self._hash_lock = asyncio.Lock()  # bounds scrypt to one core and 16 MiB

    async def verify_password(self, address: str, password: str) -> None:
        """Count the attempt before hashing, so that concurrent or aborted requests cannot evade the limit."""
        bucket = self._buckets.get(address) or TokenBucket(*PER_ADDRESS_LIMIT)
        if retry_after := max(bucket.get_wait_seconds(), self._global_bucket.get_wait_seconds()):
            message = f"Too many attempts. Wait {math.ceil(retry_after)} seconds."
            raise ConsoleHttpError(429, "rate_limited", message)
        bucket.take_token()
        self._global_bucket.take_token()
        self._buckets.setdefault(address, bucket)
        async with self._hash_lock:
            if not await self._logins.verify_password(password):
                raise ConsoleHttpError(403, "wrong_password", "The password is incorrect.")
        self._buckets.pop(address, None)


@dataclass(eq=False)
class ConsoleAuthenticator:
    logins: LoginRepository
    rate_limiter: LoginRateLimiter
    devices: DeviceRegistry
    people: PersonRegistry
    settings: Settings
    restart: RestartSignal
    clock: Clock

    def __post_init__(self) -> None:
        self._reveal_deadlines: dict[str, float] = {}  # monotonic time, by session id
        self._setup_lock = asyncio.Lock()
        # Each is served at /console/auth/NAME.
        self.actions: dict[str, Callable[[ConsoleRequest, AuthForm], Awaitable[Json]]] = {
            action.__name__: action
            for action in (
                self.get_state, self.validate_setup_link, self.complete_setup, self.sign_in, self.sign_out,
                self.accept_invitation, self.enroll_browser, self.revoke_browser, self.list_sessions,
                self.end_session, self.change_password, self.reveal_content, self.hide_content,
            )
        }  # fmt: skip

    async def authenticate_request(self, http_request: web.Request) -> ConsoleRequest:
        cookie, token = (http_request.cookies.get(name, "") for name in (SESSION_COOKIE, DEVICE_COOKIE))
        session = await self.logins.get_session(cookie) if cookie else None
        request = ConsoleRequest(http_request.remote or "", cookie, session)
        with suppress(HearthError):
            request.device = self.devices.authenticate_token(token)
        return request

    def get_visible_owner_ids(self, session: LoginSession) -> VisibleOwnerIds:
        is_revealed = self.clock.get_monotonic() < self._reveal_deadlines.get(session.id, 0)
        return None if is_revealed else list_visible_owners(self.people, session.person_id)

    async def get_state(self, request: ConsoleRequest, _: AuthForm) -> Json:
        """Describe the browser's authentication state, and renew its valid cookies."""
        device, session = request.device, request.session
        if session:
            request.cookies[SESSION_COOKIE] = request.session_cookie
        if device:
            request.cookies[DEVICE_COOKIE] = device.token
        person = device and self.people.get_name(device.person)
        return {
            "set_up": bool(await self.logins.get_owner_id()),
            "run": self.restart.run_id,
            "owner": session and self.people.get_name(session.person_id),
            "revealed": session is not None and self.get_visible_owner_ids(session) is None,
            "zone": session and self.settings.timezone,
            "device": device and {"id": device.id, "name": device.name, "person": person},
        }

    async def validate_setup_link(self, _: ConsoleRequest, form: AuthForm) -> None:
        """Does not consume the link. The page calls this before it asks for a password."""
        await self.logins.get_link("setup", form.code)

    async def complete_setup(self, request: ConsoleRequest, form: AuthForm) -> None:
        """Set or reset the password with a setup link, and end all existing sessions."""
        async with self._setup_lock:
            await self.logins.get_link("setup", form.code)
            validate_password(form.password)
            if not (owner_id := await self.logins.get_owner_id()):
                person = await self.people.get_or_add_person(form.name)
                owner_id = (await self.people.save_person(replace(person, role="owner"))).id
            await self.logins.set_password(owner_id, form.password)
            await self._end_sessions(lambda _: True)
        request.cookies[SESSION_COOKIE] = cookie = await self.logins.create_session(form.browser)
        request.session = await self.logins.get_session(cookie)
        await self.enroll_browser(request, form)

    async def sign_in(self, request: ConsoleRequest, form: AuthForm) -> None:
        await self.rate_limiter.verify_password(request.address, form.password)
        request.cookies[SESSION_COOKIE] = await self.logins.create_session(form.browser)

    async def sign_out(self, request: ConsoleRequest, _: AuthForm) -> None:
        session = request.require_session()
        await self._end_sessions(lambda session_id: session_id == session.id)
        request.cookies[SESSION_COOKIE] = ""

    async def accept_invitation(self, request: ConsoleRequest, form: AuthForm) -> None:
        invitation = await self.logins.get_link("join", form.code, consume=True)
        await self._enroll_device(request, Enrollment(invitation["name"], invitation["person"]))

    async def enroll_browser(self, request: ConsoleRequest, form: AuthForm) -> None:
        """Enroll the signed-in browser as a device of the owner. Ending the session revokes the device."""
        session = request.require_session()
        name = f"{self.people.get_name(session.person_id)}’s {form.browser}"[:MAX_NAME_CHARS]
        device = await self._enroll_device(request, Enrollment(normalize_name(name), session.person_id))
        await self.logins.attach_device(session, device.id)

    async def revoke_browser(self, request: ConsoleRequest, _: AuthForm) -> None:
        if request.device:
            await self.devices.update_device(request.device.id, revoked=True)
        request.cookies[DEVICE_COOKIE] = ""

    async def list_sessions(self, request: ConsoleRequest, _: AuthForm) -> Json:
        session = request.require_session()
        return [
            {key: row[key] for key in ("id", "browser", "began", "seen")} | {"this": row["id"] == session.id}
            for row in await self.logins.list_sessions()
        ]

    async def end_session(self, request: ConsoleRequest, form: AuthForm) -> None:
        if request.require_session().id == form.session:
            raise AdminError("That is the current session. Sign out instead.")
        await self._end_sessions(lambda session_id: session_id == form.session)

    async def change_password(self, request: ConsoleRequest, form: AuthForm) -> None:
        session = request.require_session()
        validate_password(form.new_password)
        await self.rate_limiter.verify_password(request.address, form.password)
        await self.logins.set_password(session.person_id, form.new_password)
        await self._end_sessions(lambda session_id: session_id != session.id)

    async def reveal_content(self, request: ConsoleRequest, form: AuthForm) -> None:
        session, now = request.require_session(), self.clock.get_monotonic()
        await self.rate_limiter.verify_password(request.address, form.password)
        self._reveal_deadlines = {key: end for key, end in self._reveal_deadlines.items() if end > now}
        self._reveal_deadlines[session.id] = now + REVEAL_TTL_SECONDS

    async def hide_content(self, request: ConsoleRequest, _: AuthForm) -> None:
        self._reveal_deadlines.pop(request.require_session().id, None)

    async def _enroll_device(self, request: ConsoleRequest, enrollment: Enrollment) -> Device:
        device = await self.devices.enroll_device(enrollment)
        await self.revoke_browser(request, AuthForm())  # its previous token must not stay valid
        request.cookies[DEVICE_COOKIE] = device.token
        return device

    async def _end_sessions(self, should_end: Callable[[str], bool]) -> None:
        for row in await self.logins.list_sessions(include_idle=True):
            if should_end(row["id"]):
                if row["device"] in self.devices.devices:
                    await self.devices.update_device(row["device"], revoked=True)
                await self.logins.delete_session(row["id"])
