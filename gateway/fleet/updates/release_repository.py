"""Storage of trusted signing keys and published releases."""

import asyncio
from dataclasses import astuple

from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.fleet.updates.release import (
    Manifest,
    Release,
    compute_key_fingerprint,
    parse_public_key,
    serialize_public_key,
)
from gateway.store.database import Connection, Store

MAX_RETAINED_RELEASES = 5  # per hardware class, plus the one in a rollout; an image is up to 16 MiB


class ReleaseRepository:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def list_keys(self) -> list[str]:
        return [row[0] for row in await self._store.fetch_rows("SELECT fingerprint FROM firmware_keys")]

    async def trust_key(self, pem: bytes) -> str:
        key = parse_public_key(pem)
        fingerprint, pem = compute_key_fingerprint(key), serialize_public_key(key)
        await self._store.fetch_rows("INSERT OR IGNORE INTO firmware_keys VALUES (?, ?)", fingerprint, pem)
        return fingerprint

    async def distrust_key(self, key: str) -> None:
        """Delete the key. This cascades to its releases and their rollouts."""
        query = "DELETE FROM firmware_keys WHERE fingerprint = ? RETURNING 1"
        if not await self._store.fetch_rows(query, key):
            raise AdminError(f"Key {key} is not trusted. See `hearth firmware status`.")

    async def publish_release(self, file: bytes) -> Manifest:
        release = await asyncio.to_thread(Release.from_bytes, file)
        manifest, key = release.manifest, await self._find_signing_key(release)

        def insert_release(db: Connection) -> None:
            latest = db.execute(
                "SELECT sequence, manifest FROM firmware_releases WHERE hardware = ? ORDER BY sequence DESC",
                [manifest.hardware],
            ).fetchone()
            if latest and latest["manifest"] == release.manifest_bytes:
                return
            if latest and latest["sequence"] >= manifest.sequence:
                raise AdminError(
                    f"Sequence number {manifest.sequence} is not above {latest['sequence']}, the latest for "
                    f"{manifest.hardware}. Rebuild the release with a higher --sequence."
                )
            db.execute(
                "INSERT INTO firmware_releases VALUES (?, ?, ?, ?, ?, ?)",
                [manifest.hardware, manifest.sequence, key, *astuple(release)],
            )
            db.execute(
                """DELETE FROM firmware_releases WHERE hardware = ?1 AND sequence NOT IN (
                       SELECT sequence FROM firmware_releases WHERE hardware = ?1
                       ORDER BY sequence DESC LIMIT ?2
                   ) AND sequence NOT IN (SELECT sequence FROM firmware_rollouts WHERE hardware = ?1)""",
                [manifest.hardware, MAX_RETAINED_RELEASES],
            )

        await self._store.run_transaction(insert_release)
        return manifest

    async def list_manifests(self) -> list[Manifest]:
        """Return all manifests, ordered by hardware class and then newest first."""
        query = "SELECT manifest FROM firmware_releases ORDER BY hardware, sequence DESC"
        return [Manifest.model_validate_json(row[0]) for row in await self._store.fetch_rows(query)]

    async def get_release(self, hardware: str, sequence: int, *, with_image: bool = False) -> Release:
        rows = await self._store.fetch_rows(
            "SELECT manifest, signature, iif(?, image, x'') FROM firmware_releases"
            " WHERE hardware = ? AND sequence = ?",
            with_image, hardware, sequence,
        )  # fmt: skip
        if not rows:
            raise HearthError(ErrorCode.NOT_FOUND, "That release is no longer published.")
        return Release(*rows[0])

    async def _find_signing_key(self, release: Release) -> str:
        if not release.signature:
            raise AdminError("The release is not signed. Run `hearth firmware sign` on it first.")
        for row in await self._store.fetch_rows("SELECT * FROM firmware_keys"):
            if release.is_signed_by(parse_public_key(row["pem"])):
                return str(row["fingerprint"])
        raise AdminError(
            "No key that the hub trusts has signed this release. "
            "If the key is yours, run `hearth firmware trust` on its .pub file."
        )
