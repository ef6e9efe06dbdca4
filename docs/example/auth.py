"""Stands in for your own authentication. Nothing else may say who the user is."""

import os
from hmac import compare_digest
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from toolq import Caller

USERS = {
    os.environ["ANA_TOKEN"]: Caller("ana", permissions={"orders:refund"}),
    os.environ["SAM_TOKEN"]: Caller("sam", permissions={"orders:refund", "refunds:approve"}),
}


def signed_in(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Caller:
    for token, user in USERS.items():
        if compare_digest(token.encode(), bearer.credentials.encode()):
            return user
    raise HTTPException(401, "Sign in.")


User = Annotated[Caller, Depends(signed_in)]


def supervisor(user: User) -> Caller:
    if "refunds:approve" not in user.permissions:
        raise HTTPException(403, "Only a supervisor decides on refunds.")
    return user


Supervisor = Annotated[Caller, Depends(supervisor)]
