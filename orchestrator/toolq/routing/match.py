"""A selected tool, and why it was selected."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    score: float
    keywords: tuple[str, ...]
    """The tool's keywords that are in the query."""
    similarity: float | None
    """The cosine between the query and the tool. None without an embedder."""
    bm25: float

    @property
    def why(self) -> str:
        reasons = [f"keyword {keyword!r}" for keyword in self.keywords]
        if self.similarity is not None:
            reasons.append(f"similarity {self.similarity:.2f}")
        if self.bm25:
            reasons.append(f"BM25 {self.bm25:.1f}")
        return ", ".join(reasons)
