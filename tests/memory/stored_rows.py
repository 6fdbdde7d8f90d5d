"""Reads every table of an in-process hub's store."""

from gateway.store.database import Store


def read_tables(hub):
    """Return the rows of every table as dicts, and the full-text index's terms as `vocabulary`."""
    store = hub.resolve_instance(Store)

    def select_all(db):
        db.execute(
            "CREATE VIRTUAL TABLE IF NOT EXISTS temp.vocabulary USING fts5vocab(main, memory_words, row)"
        )
        names = [
            row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'")
        ]
        return {
            name: [dict(row) for row in db.execute(f'SELECT * FROM "{name}"')]
            for name in [*names, "vocabulary"]
        }

    async def run_transaction():
        return await store.run_transaction(select_all)

    return hub.run_coroutine(run_transaction())


def find_tables_with(hub, marker):
    return {name for name, rows in read_tables(hub).items() if marker in repr(rows).lower()}


def read_owned_rows(hub, owner):
    return {
        name: owned
        for name, rows in read_tables(hub).items()
        if (owned := [row for row in rows if owner in (row.get("owner"), row.get("person"))])
    }
