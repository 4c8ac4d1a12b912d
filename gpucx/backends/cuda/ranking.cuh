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
  __device__ void set(int slot, Entry<T> entry) const {
    keys[slot] = entry.key, rows[slot] = entry.row;
  }

  // Empties it. Only keys up to `limit` will get in.
  __device__ void open(T limit) const {
    for (int slot = lane(); slot < size; slot += 32) set(slot, {limit, -1});
    __syncwarp();
  }

  // Takes in the entry of every lane that `offers` one, in one pass from the end, 32 slots at a
  // time. An old entry moves back by the number of offers that beat it. An offer that beats all 32
  // passes on; the others land behind all that beat them, old and new.
  __device__ void merge(Entry<T> mine, bool offers) const {
    unsigned left = __ballot_sync(WHOLE_WARP, offers);
    int place = size;
#pragma unroll 1
    for (int base = (size - 1) / 32 * 32; left; base -= 32) {
      const int slot = base + lane();
      const Entry<T> old = (*this)[min(slot, size - 1)];
      const unsigned passing = __ballot_sync(WHOLE_WARP, offers && base && mine < (*this)[base]);
      int shift = __popc(passing), ahead = base + shift;
#pragma unroll 1
      for (unsigned landing = left & ~passing; landing; landing &= landing - 1) {
        const int from = __ffs(landing) - 1;
        const Entry<T> offer{__shfl_sync(WHOLE_WARP, mine.key, from),
                             __shfl_sync(WHOLE_WARP, mine.row, from)};
        const unsigned unbeaten = __ballot_sync(WHOLE_WARP, slot < size && !(offer < old));
        shift += offer < old;
        ahead += lane() == from ? __popc(unbeaten) : offer < mine;
      }
      if ((left & ~passing) >> lane() & 1) place = ahead;
      left = passing;
      __syncwarp();
      if (shift && slot + shift < size) set(slot + shift, old);
    }
    if (place < size) set(place, mine);
    __syncwarp();
  }
};
