"""Writing to a folder in object storage, which other jobs may be writing to as well."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Mapping, Sequence, TypeVar

from accel_actions.wheels.buckets.folder import StorageFolder
from accel_actions.wheels.buckets.session import UPLOAD_CONNECTIONS, StorageError
from accel_actions.wheels.upload import Upload, check_archives

T = TypeVar("T")

_PART_SIZE = 8 * 2**20
_LAST_REQUESTS = ("PutObject", "CompleteMultipartUpload")  # each makes a file appear, whole
_CONDITION_FAILED = (409, 412)


class Writer:
    def __init__(self, folder: StorageFolder) -> None:
        self._folder = folder
        self.has_conditions = folder.session.service.has_conditions

    def upload(self, uploads: Sequence[Upload], overwrite: bool) -> list[Upload]:
        """Gives those that were not written because another job was first, where the service can tell."""
        # Reading the archives takes about as long as sending them, so it holds up only their appearing.
        with ThreadPoolExecutor(1) as pool:
            checked = pool.submit(check_archives, uploads)
            return self._with_conditions_if_possible(lambda: self._upload(uploads, overwrite, checked))

    def replace_text(self, name: str, text: str, etag: str | None) -> bool:
        """False if the service can tell that the file no longer has that ETag. None stands for no file."""

        def put() -> bool:
            condition = {"IfNoneMatch": "*"} if etag is None else {"IfMatch": etag} if etag else {}
            details = {"Body": text.encode(), "ContentType": "text/html; charset=utf-8", "CacheControl": "no-cache"}
            details.update(condition if self.has_conditions else {})
            return self._unless_beaten(lambda: self._folder.s3.put_object(**self._folder.key(name), **details))

        return self._with_conditions_if_possible(put)

    def _upload(self, uploads: Sequence[Upload], overwrite: bool, checked: Future[None]) -> list[Upload]:
        from boto3.s3.transfer import TransferConfig, create_transfer_manager

        keys = {self._folder.key(upload.name)["Key"]: upload for upload in uploads}
        config = TransferConfig(_PART_SIZE, UPLOAD_CONNECTIONS, _PART_SIZE, preferred_transfer_client="classic")
        # On an error or a signal, the manager takes back the parts that it has sent.
        with self._guarding(keys, overwrite, checked), create_transfer_manager(self._folder.s3, config) as manager:
            bucket = self._folder.address.bucket
            transfers = {
                upload: manager.upload(str(upload.path), bucket, key, {"Metadata": {"sha256": upload.sha256}})
                for key, upload in keys.items()
            }
            return [upload for upload, transfer in transfers.items() if not self._unless_beaten(transfer.result)]

    @contextmanager
    def _guarding(self, uploads: Mapping[str, Upload], overwrite: bool, checked: Future[None]) -> Iterator[None]:
        """The transfer manager has no way to give a condition, so it is added to the requests themselves."""

        def guard(params: dict[str, Any], **_: Any) -> None:
            checked.result()
            uploads[params["Key"]].check_unchanged()
            if self.has_conditions and not overwrite:
                params["IfNoneMatch"] = "*"

        events = self._folder.s3.meta.events
        names = [f"before-parameter-build.s3.{request}" for request in _LAST_REQUESTS]
        for name in names:
            events.register(name, guard)
        try:
            yield
        finally:
            for name in names:
                events.unregister(name, guard)

    def _unless_beaten(self, write: Callable[[], object]) -> bool:
        try:
            with self._folder.session.explained():
                write()
        except StorageError as error:
            if not self.has_conditions or error.status not in _CONDITION_FAILED:
                raise
            return False
        return True

    def _with_conditions_if_possible(self, write: Callable[[], T]) -> T:
        try:
            return write()
        except StorageError as error:
            if not self.has_conditions or error.status != 501:
                raise
        self.has_conditions = False
        return write()
