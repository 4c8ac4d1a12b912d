// A sorted list of the rows with the lowest keys for one query, updated by one warp.
//
// The list is in global memory, so it can have any length. That costs little, because few rows
// enter it once a search is under way.
#include "warp.cuh"

template <class T>
struct Entry {
  T key;
  int row;  // -1 marks an empty slot, which sorts after any row with the same key

  __device__ bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && unsigned(row) < unsigned(other.row));
  }
};

template <class T>
struct Ranking {
  T* keys;
  int* rows;
  int size;

  // The ranking at `index` in an array of rankings that starts with this one.
  __device__ Ranking at(i64 index) const {
    return {keys + index * size, rows + index * size, size};
  }
  __device__ Entry<T> operator[](int slot) const { return {keys[slot], rows[slot]}; }
  __device__ Entry<T> last() const { return (*this)[size - 1]; }
  __device__ void set(int slot, Entry<T> entry) const {
    keys[slot] = entry.key;
    rows[slot] = entry.row;
  }

  // Empties the list. From then on it accepts only keys up to `limit`.
  __device__ void reset(T limit) const {
    for (int slot = lane(); slot < size; slot += 32) set(slot, {limit, -1});
    __syncwarp();
  }

  // Inserts the `entry` of every lane whose `has_entry` is true.
  //
  // It makes one pass from the end of the list, 32 slots at a time. An old entry moves back by the
  // number of new entries that sort before it. A new entry that sorts before all 32 slots is
  // carried on to the next step. Any other goes behind all the entries, old and new, that sort
  // before it.
  __device__ void merge(Entry<T> entry, bool has_entry) const {
    unsigned remaining = __ballot_sync(WHOLE_WARP, has_entry);
    int destination = size;
#pragma unroll 1
    for (int base = (size - 1) / 32 * 32; remaining; base -= 32) {
      const int slot = base + lane();
      const Entry<T> old = (*this)[min(slot, size - 1)];
      const unsigned carried =
          __ballot_sync(WHOLE_WARP, has_entry && base && entry < (*this)[base]);
      int shift = __popc(carried);
      int n_before = base + shift;
#pragma unroll 1
      for (unsigned inserted = remaining & ~carried; inserted; inserted &= inserted - 1) {
        const int source = __ffs(inserted) - 1;
        const Entry<T> incoming{__shfl_sync(WHOLE_WARP, entry.key, source),
                                __shfl_sync(WHOLE_WARP, entry.row, source)};
        const unsigned old_before = __ballot_sync(WHOLE_WARP, slot < size && !(incoming < old));
        shift += incoming < old;
        n_before += lane() == source ? __popc(old_before) : incoming < entry;
      }
      if ((remaining & ~carried) >> lane() & 1) destination = n_before;
      remaining = carried;
      __syncwarp();
      if (shift && slot + shift < size) set(slot + shift, old);
    }
    if (destination < size) set(destination, entry);
    __syncwarp();
  }
};
