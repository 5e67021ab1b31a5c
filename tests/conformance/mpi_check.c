/*
 * An MPI program that checks every word that it gets: point to point, all to all, and one-sided.
 * Rank 0 prints how many bytes went between different ranks, for the test to compare with nohca's
 * counters.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Small enough to be inlined, eager, and large enough for a rendezvous. */
static const int message_words[] = { 1, 500, 32768 };

enum { MOST_WORDS = 32768, BLOCK_WORDS = 1024, ADDS = 5 };

static int rank, ranks, left, right;
static uint64_t bytes_sent;

static uint64_t word(int from, int to, int index)
{
	return ((uint64_t)from << 48 | (uint64_t)to << 32 | (uint64_t)index) * 0x9e3779b97f4a7c15;
}

static uint64_t *allocate(size_t count)
{
	uint64_t *words = calloc(count, sizeof *words);

	if (!words)
		MPI_Abort(MPI_COMM_WORLD, 1);
	return words;
}

static void fill(uint64_t *words, int count, int to)
{
	for (int i = 0; i < count; i++)
		words[i] = word(rank, to, i);
}

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "rank %d: wrong result of %s\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check(const uint64_t *words, int count, int from, int to, const char *what)
{
	for (int i = 0; i < count; i++)
		require(words[i] == word(from, to, i), what);
}

static void point_to_point(int count)
{
	uint64_t *out = allocate(count), *in = allocate(count);

	fill(out, count, right);
	MPI_Sendrecv(out, count, MPI_UINT64_T, right, 0, in, count, MPI_UINT64_T, left, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	check(in, count, left, rank, "MPI_Sendrecv");
	bytes_sent += count * sizeof *out;
	free(out);
	free(in);
}

static void all_to_all(void)
{
	size_t total = (size_t)ranks * BLOCK_WORDS;
	uint64_t *out = allocate(total), *in = allocate(total);

	for (int to = 0; to < ranks; to++)
		fill(out + (size_t)to * BLOCK_WORDS, BLOCK_WORDS, to);
	MPI_Alltoall(out, BLOCK_WORDS, MPI_UINT64_T, in, BLOCK_WORDS, MPI_UINT64_T, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		check(in + (size_t)from * BLOCK_WORDS, BLOCK_WORDS, from, rank, "MPI_Alltoall");
	bytes_sent += (total - BLOCK_WORDS) * sizeof *out;
	free(out);
	free(in);
}

/* Each puts into its right neighbour's window, and gets that back. */
static void put_and_get(void)
{
	uint64_t *exposed = allocate(MOST_WORDS), *out = allocate(MOST_WORDS);
	uint64_t *in = allocate(MOST_WORDS);
	MPI_Win window;

	MPI_Win_create(exposed, MOST_WORDS * sizeof *exposed, sizeof *exposed, MPI_INFO_NULL,
		       MPI_COMM_WORLD, &window);
	fill(out, MOST_WORDS, right);
	MPI_Win_fence(0, window);
	MPI_Put(out, MOST_WORDS, MPI_UINT64_T, right, 0, MOST_WORDS, MPI_UINT64_T, window);
	MPI_Win_fence(0, window);
	check(exposed, MOST_WORDS, left, rank, "MPI_Put");
	MPI_Get(in, MOST_WORDS, MPI_UINT64_T, right, 0, MOST_WORDS, MPI_UINT64_T, window);
	MPI_Win_fence(0, window);
	check(in, MOST_WORDS, rank, right, "MPI_Get");
	MPI_Win_free(&window);
	bytes_sent += 2 * (MOST_WORDS * sizeof *out);
	free(exposed);
	free(out);
	free(in);
}

/* All draw tickets from a counter of rank 0's. The sum shows that none was drawn twice. */
static void fetch_and_add(void)
{
	const uint64_t one = 1, tickets = (uint64_t)ranks * ADDS;
	uint64_t *counter = allocate(1), sum = 0;
	MPI_Win window;

	MPI_Win_create(counter, sizeof *counter, sizeof *counter, MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	for (int i = 0; i < ADDS; i++) {
		uint64_t ticket;

		MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		sum += ticket;
	}
	MPI_Win_unlock(0, window);
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	require(sum == tickets * (tickets - 1) / 2, "MPI_Fetch_and_op");
	MPI_Win_free(&window);
	require(*counter == (rank == 0 ? tickets : 0), "MPI_Fetch_and_op, at its target");
	free(counter);
}

int main(int argc, char **argv)
{
	uint64_t total;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	for (size_t i = 0; i < sizeof message_words / sizeof *message_words; i++)
		point_to_point(message_words[i]);
	all_to_all();
	put_and_get();
	fetch_and_add();
	MPI_Reduce(&bytes_sent, &total, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks checked %ju bytes\n", ranks, (uintmax_t)total);
	MPI_Finalize();
	return 0;
}
