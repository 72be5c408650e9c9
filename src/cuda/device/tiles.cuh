/* A run in a two-dimensional tile. Its width divides the extent that it lies along. */
struct tile_run {
  int along, across;  /* within the tile */
  index_t first, row; /* the same within the array, and always inside it */
  bool alive;
};

INLINE tile_run place_in_tile(int along, int across, index_t along_origin, index_t along_extent,
                              index_t across_origin, index_t across_extent) {
  index_t first = along_origin + along, row = across_origin + across;
  return {along, across, first < along_extent ? first : 0, row < across_extent ? row : 0,
          first < along_extent && row < across_extent};
}

/* The block's threads cover a tile of rows of Length, with neighbours in neighbouring runs. */
template <int Length, int Width, int Runs>
INLINE void cover_tile(tile_run (&runs)[Runs], index_t along_origin, index_t along_extent,
                       index_t across_origin, index_t across_extent) {
  FOR_LANES (Runs) {
    unsigned position = (l * THREADS + threadIdx.x) * Width;
    runs[l] = place_in_tile(position % Length, position / Length, along_origin, along_extent,
                            across_origin, across_extent);
  }
}
