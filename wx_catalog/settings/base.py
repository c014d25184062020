"""The base class of every group of settings that users type."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from wx_catalog.errors import suggestion


class Settings(BaseModel):
    """A frozen group of settings, which refuses an unknown key and suggests the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def non_defaults(
        self, *, always: Collection[str] = (), never: Collection[str] = ()
    ) -> dict[str, Any]:
        """The settings that differ from their defaults: the form in which to hash or record them.

        A plain `model_dump` would change every hash whenever wx gains a setting. Here a new
        setting counts only once a user changes it, so its default must mean the behaviour from
        before it existed, and no default may ever change.

        `always` names the keys that stored hashes hold even at their defaults, and `never` those
        that have no part in the result.
        """
        changed = self.model_dump(exclude=set(never), exclude_defaults=True)
        if not always:
            return changed
        return self.model_dump(include=set(always)) | changed

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        for key in settings:
            if key not in cls.model_fields:
                context = {"key": str(key), "advice": suggestion(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'. {advice}", context)
        return settings
