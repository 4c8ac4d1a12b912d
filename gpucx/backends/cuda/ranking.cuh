// The best few rows of one query, kept in order by one warp. They live in global memory, so that
// there can be any number of them; once a search is under way, few rows get in.
#include "warp.cuh"

template <class T>
struct Entry {
  T key;
  int row;  // -1 marks a vacancy, which a row with the same key beats

  __device__ bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && unsigned(row) < unsigned(other.row));
  }
};

template <class T>
struct Ranking {
  T* keys;
  int* rows;
  int size;

  // The ranking at `position` among many that lie end to end, starting with this one.
  __device__ Ranking at(i64 position) const {
    return {keys + position * size, rows + position * size, size};
  }
  __device__ Entry<T> operator[](int slot) const { return {keys[slot], rows[slot]}; }
  __device__ Entry<T> last() const { return (*this)[size - 1]; }
  __device__ void set(int slot, Entry<T> entry) const { keys[slot] = entry.key, rows[slot] = entry.row; }

  // Empties it. Only keys up to `limit` will get in.
  __device__ void open(T limit) const {
    for (int slot = lane(); slot < size; slot += 32) set(slot, {limit, -1});
    __syncwarp();
  }

  // Takes in the entry of every lane that `offers` one, in one pass from the end. An old entry moves
  // back by the number of offers that beat it; an offer lands behind all that beat it, old and new.
  __device__ void merge(Entry<T> mine, bool offers) const {
    const unsigned offering = __ballot_sync(WHOLE_WARP, offers);
    if (!offering) return;
    int old_ahead = 0, new_ahead = 0;
#pragma unroll 1
    for (int base = (size - 1) / 32 * 32; base >= 0; base -= 32) {
      const int slot = base + lane();
      const Entry<T> old = (*this)[min(slot, size - 1)];
      int shift = 0;
      new_ahead = 0;
#pragma unroll 1
      for (unsigned left = offering; left; left &= left - 1) {
        const int from = __ffs(left) - 1;
        const Entry<T> offer{__shfl_sync(WHOLE_WARP, mine.key, from),
                             __shfl_sync(WHOLE_WARP, mine.row, from)};
        const unsigned unbeaten = __ballot_sync(WHOLE_WARP, slot < size && !(offer < old));
        if (lane() == from) old_ahead += __popc(unbeaten);
        shift += offer < old;
        new_ahead += offer < mine;
      }
      __syncwarp();
      if (shift && slot + shift < size) set(slot + shift, old);
      if (__any_sync(WHOLE_WARP, shift == 0)) {  // nothing further ahead moves either
        old_ahead += base;
        break;
      }
    }
    if (offers && old_ahead + new_ahead < size) set(old_ahead + new_ahead, mine);
    __syncwarp();
  }
};
