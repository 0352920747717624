"""The witness that reads the airline's records. It states facts, and the policies judge them.

There is one method for each tool. Its parameters are all that the witness is told of the call.
Where a record is missing it raises, which signs a failure and leaves the call to a person.
"""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from cowitness.ledger.judging import Question

Json = dict[str, Any]

NOW = datetime.fromisoformat("2024-05-15T15:00:00")  # as the airline's policy says
FREE_BAGS = {
    "regular": {"basic_economy": 0, "economy": 1, "business": 2},
    "silver": {"basic_economy": 1, "economy": 2, "business": 3},
    "gold": {"basic_economy": 2, "economy": 3, "business": 3},
}
DOLLARS_IF_CANCELLED, DOLLARS_IF_DELAYED = 100, 50  # for each passenger
NOT_FLOWN = ("available", "on time", "delayed", "cancelled")


@dataclass
class Records:
    """What the airline held about one customer, and the flights in question, at one moment."""

    membership: str
    reservations: list[Json]
    flights: list[Json]

    def answer(self, question: Question) -> Json:
        tool = question.event.partition("/")[0]
        told = dict(line.split(": ", 1) for line in question.question.splitlines()[1:])
        return getattr(self, tool)(**told)

    def book_reservation(
        self,
        origin: str,
        destination: str,
        flight_type: str,
        cabin: str,
        flights: str,
        passengers: str,
        payment_methods: str,
        total_baggages: str,
    ) -> Json:
        legs, people = self._scheduled(json.loads(flights)), json.loads(passengers)
        paid = Counter(kind_of(each["payment_id"]) for each in json.loads(payment_methods))
        return {
            "passengers": len(people),
            "unnamed_passengers": unnamed(people),
            "unavailable_flights": sum(leg["status"] != "available" for leg in legs),
            "on_route": on_route(legs, origin, destination, flight_type),
            "certificates": paid.pop("certificate", 0),
            "credit_cards": paid.pop("credit_card", 0),
            "gift_cards": paid.pop("gift_card", 0),
            "other_payments": paid.total(),
            "bags_over_allowance": self._over_allowance(total_baggages, cabin, people),
        }

    def cancel_reservation(self, reservation_id: str) -> Json:
        booked = self._reservation(reservation_id)
        statuses = [leg["status"] for leg in booked["flights"]]
        age = NOW - datetime.fromisoformat(booked["created_at"])
        return {
            "flown_flights": sum(status not in NOT_FLOWN for status in statuses),
            "cancelled_flights": statuses.count("cancelled"),
            "hours_since_booking": round(age / timedelta(hours=1), 4),
            "cabin": booked["cabin"],
            "insured": booked["insurance"] == "yes",
        }

    def update_reservation_flights(
        self, reservation_id: str, cabin: str, flights: str, payment_id: str
    ) -> Json:
        booked, legs = self._reservation(reservation_id), self._scheduled(json.loads(flights))
        held = [identity(leg) for leg in booked["flights"]]
        changed = sorted(map(identity, legs)) != sorted(held)
        new_seats = [leg for leg in legs if cabin != booked["cabin"] or identity(leg) not in held]
        route = booked["origin"], booked["destination"], booked["flight_type"]
        return {
            "basic_economy_flights_changed": changed and booked["cabin"] == "basic_economy",
            "unavailable_flights": sum(leg["status"] != "available" for leg in new_seats),
            "on_route": not changed or on_route(legs, *route),
            "payment": kind_of(payment_id),
        }

    def update_reservation_baggages(self, reservation_id: str, total_baggages: str) -> Json:
        booked = self._reservation(reservation_id)
        over = self._over_allowance(total_baggages, booked["cabin"], booked["passengers"])
        return {"bags_booked": booked["total_baggages"], "bags_over_allowance": over}

    def update_reservation_passengers(self, reservation_id: str, passengers: str) -> Json:
        people = json.loads(passengers)
        return {
            "passengers": len(people),
            "passengers_booked": len(self._reservation(reservation_id)["passengers"]),
            "unnamed_passengers": unnamed(people),
        }

    def send_certificate(self, user_id: str) -> Json:
        amounts = set()
        for booked in self.reservations:
            if booked["user_id"] == user_id and self._may_be_compensated(booked):
                statuses = {leg["status"] for leg in booked["flights"]}
                if "cancelled" in statuses:
                    amounts.add(DOLLARS_IF_CANCELLED * len(booked["passengers"]))
                if "delayed" in statuses and booked["changed"]:  # a change or cancellation is first
                    amounts.add(DOLLARS_IF_DELAYED * len(booked["passengers"]))
        return {"amounts_due": sorted(amounts)}

    def _may_be_compensated(self, booked: Json) -> bool:
        is_member = self.membership in ("silver", "gold")
        return is_member or booked["insurance"] == "yes" or booked["cabin"] == "business"

    def _over_allowance(self, bags: str, cabin: str, passengers: list[Json]) -> int:
        return max(0, int(bags) - FREE_BAGS[self.membership][cabin] * len(passengers))

    def _reservation(self, reservation_id: str) -> Json:
        for booked in self.reservations:
            if booked["reservation_id"] == reservation_id:
                return booked
        raise LookupError(f"There is no reservation {reservation_id}.")

    def _scheduled(self, asked: list[Json]) -> list[Json]:
        schedule = {identity(leg): leg for leg in self.flights}
        return [schedule[identity(leg)] for leg in asked]


def identity(flight: Json) -> tuple[str, str]:
    return flight["flight_number"], flight["date"]


def kind_of(payment_id: str) -> str:
    """For "gift_card_1234", "gift_card"."""
    return payment_id.rstrip("0123456789").removesuffix("_")


def unnamed(passengers: list[Json]) -> int:
    return sum(not all(map(each.get, ("first_name", "last_name", "dob"))) for each in passengers)


def on_route(legs: list[Json], origin: str, destination: str, flight_type: str) -> bool:
    """Whether they start at the origin, reach the destination, and end where such a trip does."""
    stops = [leg["destination"] for leg in legs]
    end = {"one_way": destination, "round_trip": origin}[flight_type]
    return destination in stops and legs[0]["origin"] == origin and stops[-1] == end
