"""Which method scores a station's steps, and its options."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from monitor.config.values import Section, one_or_many

Method = Literal["cblof", "lof", "dbscan", "iforest", "hst"]


class Detector(Section):
    detector: Literal[Method, "ensemble", "review", "auto"] = "lof"
    seed: int = Field(0, ge=0, lt=2**32)

    # LOF
    neighbours: int = Field(12, ge=1, le=500)
    distance: Literal["euclidean", "mahalanobis"] = "euclidean"

    # CBLOF
    clustering: Literal["kmeans", "dbscan"] = "kmeans"
    clusters: int = Field(48, ge=1, le=100)  # with `auto`, the most that it tries
    n_init: int = Field(1, ge=1, le=100)  # k-means starts, of which the best is kept
    alpha: float = Field(0.97, gt=0, lt=1)  # the share of rows that large clusters cover
    beta: float = Field(5.0, gt=1)  # the drop in size from large clusters to small
    large_rule: Literal["cut", "size"] = "cut"  # cut the sorted sizes, or judge each alone

    # The ensemble's members, and the method that screens steps for LOF to review.
    members: Annotated[tuple[Method, ...], BeforeValidator(one_or_many), Field(min_length=1)] = (
        "cblof",
        "lof",
        "iforest",
    )
    screen: Literal["cblof", "dbscan", "iforest", "hst"] = "cblof"
