"""Communities of a segment or an edge list: named, compared, exported and served."""
