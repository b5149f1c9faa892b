"""Why an attempt failed, and what to do about it."""

from enum import StrEnum


class Reason(StrEnum):
    TIMED_OUT = "timed_out"
    HOST_NOT_FOUND = "host_not_found"
    CONNECTION_FAILED = "connection_failed"
    TLS_ERROR = "tls_error"
    REDIRECTED = "redirected"
    NOT_AUTHORISED = "not_authorised"
    NOT_FOUND = "not_found"
    NOT_IN_CHANNEL = "not_in_channel"
    RATE_LIMITED = "rate_limited"
    TOO_LARGE = "too_large"
    REJECTED = "rejected"
    SERVER_ERROR = "server_error"
    MISSING_SETTING = "missing_setting"
    SWITCHED_OFF = "switched_off"
    INVALID_URL = "invalid_url"
    BLOCKED_ADDRESS = "blocked_address"
    UNEXPECTED_STATUS = "unexpected_status"
    INTERRUPTED = "interrupted"
    EXPIRED = "expired"

    @property
    def label(self) -> str:
        return "TLS error" if self is Reason.TLS_ERROR else self.replace("_", " ").capitalize()


HINTS = {
    Reason.TIMED_OUT: "Answer first and do the work afterwards, or raise timeoutSeconds.",
    Reason.HOST_NOT_FOUND: "Check the spelling of the host and its DNS records.",
    Reason.CONNECTION_FAILED: "Check that the receiver is running and reachable on that port.",
    Reason.TLS_ERROR: "Give the receiver a current certificate for its host, with the full chain.",
    Reason.REDIRECTED: "Redirects are not followed. Set the final URL, then replay.",
    Reason.NOT_AUTHORISED: "Fix the receiver's secret or the endpoint's credentials, then replay.",
    Reason.NOT_FOUND: "Nothing listens at that path or channel. Fix it, then replay.",
    Reason.NOT_IN_CHANNEL: "Invite the Slack app to the channel, then replay.",
    Reason.RATE_LIMITED: "Lower maxConcurrency, or raise the receiver's limit.",
    Reason.TOO_LARGE: "Raise the receiver's limit on request size, then replay.",
    Reason.REJECTED: "The response usually says why. Fix the receiver, then replay.",
    Reason.SERVER_ERROR: "The receiver broke while handling the request. See its logs.",
    Reason.MISSING_SETTING: "Give the endpoint its URL, or a token and a channel, then replay.",
    Reason.SWITCHED_OFF: "Switch the endpoint or its connection back on, then replay.",
    Reason.INVALID_URL: "Set a valid http:// or https:// URL, then replay.",
    Reason.BLOCKED_ADDRESS: "The URL leads to a private network. Use a public one, then replay.",
    Reason.UNEXPECTED_STATUS: "Have the receiver answer with an expectedStatus, or widen the list.",
    Reason.INTERRUPTED: "Sending stopped midway, so the receiver may or may not have the request.",
    Reason.EXPIRED: "The delivery was still waiting when its retention ran out.",
}
