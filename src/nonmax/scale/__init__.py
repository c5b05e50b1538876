def merge_tiles() -> None:
    raise NotImplementedError
