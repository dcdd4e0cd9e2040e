"""What reviewers have said of live results."""

from sqlalchemy import select

from oodflow.errors import NotFoundError
from oodflow_service.history import times
from oodflow_service.history.database import Database
from oodflow_service.history.schema import answers, results


def give(database: Database, result_id: int, answer: str, kind: str | None) -> None:
    """Store an answer, in place of any earlier one."""
    with database.writing() as connection:
        if connection.scalar(select(results.c.id).where(results.c.id == result_id)) is None:
            raise NotFoundError(f"the history has no result {result_id}: it may have expired")
        connection.execute(answers.delete().where(answers.c.result_id == result_id))
        row = {"result_id": result_id, "answered_at": times.now(), "answer": answer, "kind": kind}
        connection.execute(answers.insert(), row)


def take_back(database: Database, result_id: int) -> None:
    with database.writing() as connection:
        connection.execute(answers.delete().where(answers.c.result_id == result_id))
