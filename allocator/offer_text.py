"""Offers as text that `Resources.parse` reads back."""

import json

from allocator.allocation_pass import Offer
from allocator.cases import OfferText, Recover
from resources import Resources


def write_offer(offer: Offer) -> OfferText:
    return OfferText(offer.framework_id, offer.role, offer.agent_id, *write_parts(offer.resources))


def write_parts(resources: Resources) -> tuple[str, str]:
    """The regular part and the revocable part."""
    return _text(resources.non_revocable()), _text(resources.revocable().as_non_revocable())


def read_offer(text: OfferText | Recover) -> Offer:
    resources = Resources.parse(text.resources) + Resources.parse(text.revocable).as_revocable()
    return Offer(text.framework, text.role, text.agent, resources)


def _text(resources: Resources) -> str:
    # `name:value` cannot say which disk or provider a resource comes from.
    if any(kind.disk or kind.provider_id for kind, _ in resources.items()):
        return json.dumps(resources.to_json())
    return str(resources)
