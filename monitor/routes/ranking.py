"""The ranking of substations: its view, its CSV and its part of the API."""

import io
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator, Field

from monitor.backend.fleet import Backend
from monitor.meters.csv_out import write_ranking
from monitor.web.ranking_chart import fleet_chart
from monitor.web.requests import Name, Offset, Past, Strict, epoch_of
from monitor.worklist.impact import EXCESS_FLOW, per_year
from monitor.worklist.ranking import Ranking

_PAGE_SIZE = 100
_CHOICES = ("since", "until", "peers_by")
_BLANK = BeforeValidator(lambda value: value or None)  # a form sends its empty fields too


class RankingQuery(Strict):
    since: Annotated[Past | None, _BLANK] = None
    until: Annotated[Past | None, _BLANK] = None
    peers_by: Annotated[Name | None, _BLANK] = Field(
        None, description="A column of the station table. Peers share their cell there."
    )


class RankingPage(RankingQuery):
    offset: Offset = 0


def _chosen(request: Request) -> dict[str, str]:
    return {name: value for name in _CHOICES if (value := request.query_params.get(name))}


def _ranking(backend: Backend, request: Request, query: RankingQuery) -> Ranking:
    since, until = (epoch_of(time, backend.config.timezone) for time in (query.since, query.until))
    return backend.ranking((since, until, query.peers_by), urlencode(_chosen(request)))


def add_ranking_api(router: APIRouter, backend: Backend) -> None:
    @router.get("/ranking")
    def ranking(query: Annotated[RankingQuery, Query()], request: Request) -> dict[str, Any]:
        """Every substation over a period, the most excess flow first, under `stations`."""
        return _ranking(backend, request, query).to_json()


def add_ranking_pages(router: APIRouter, backend: Backend, show: Callable[..., Response]) -> None:
    @router.get("/ranking")
    def view(query: Annotated[RankingPage, Query()], request: Request) -> Response:
        found, chosen = _ranking(backend, request, query), _chosen(request)
        offset = min(query.offset, max(len(found.rows) - 1, 0) // _PAGE_SIZE * _PAGE_SIZE)
        return show(
            request,
            "ranking.html",
            ranking=found,
            chart=fleet_chart(found),
            offset=offset,
            size=_PAGE_SIZE,
            chosen=chosen,
            columns=backend.config.table_columns,
            has_money=any(row.impact and row.impact.unit != EXCESS_FLOW for row in found.rows),
            per_year=per_year,
        )

    @router.get("/ranking.csv")
    def download(query: Annotated[RankingQuery, Query()], request: Request) -> Response:
        text = io.StringIO()
        write_ranking((row.to_json() for row in _ranking(backend, request, query).rows), text)
        headers = {"content-disposition": 'attachment; filename="ranking.csv"'}
        # Without a byte order mark, a spreadsheet garbles m³ and customers' names.
        return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=headers)
