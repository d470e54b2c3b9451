//===- Threads.cpp - The CPU's thread pool --------------------------------===//

#include "Threads.h"
#include "Faults.h"

#include "llvm/Support/ThreadPool.h"

#include <cfenv>
#include <pthread.h>

using namespace quant_opt::cpu;

namespace {

/// Threads take its tasks in turn, so one that wakes late delays nothing.
struct Job {
  void (*task)(void *, int64_t);
  void *context;
  int64_t count;
  /// The caller's, since PyTorch can have it flush subnormals.
  std::fenv_t environment;
  std::atomic<int64_t> helpersWanted, next, unfinished;

  std::mutex mutex;
  std::condition_variable finished;
  int64_t firstFailed;
  const char *failedAssertion;
};

} // namespace

/// Those of the affinity mask, or fewer if OMP_NUM_THREADS says so.
static unsigned readThreadCount() {
  unsigned available = llvm::hardware_concurrency().compute_thread_count();
  unsigned wanted = 0;
  llvm::StringRef(std::getenv("OMP_NUM_THREADS"))
      .trim()
      .consumeInteger(10, wanted);
  return wanted == 0 ? available : std::min(wanted, available);
}

static int64_t countThreads() {
  static const int64_t count = readThreadCount();
  return count;
}

/// Has the threads besides a caller's. It is never destroyed: a forked child
/// has none of its threads to join, and starts its own.
static llvm::StdThreadPool &getPool() {
  static std::atomic<llvm::StdThreadPool *> pool;
  [[maybe_unused]] static int registered =
      pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });
  llvm::StdThreadPool *current = pool;
  if (current)
    return *current;
  auto fresh = std::make_unique<llvm::StdThreadPool>(
      llvm::hardware_concurrency(countThreads() - 1));
  return pool.compare_exchange_strong(current, fresh.get()) ? *fresh.release()
                                                            : *current;
}

static void work(const std::shared_ptr<Job> &job) {
  // Each thread wakes two more, so that none spends long on it.
  for (int i = 0; i < 2 && job->next < job->count && job->helpersWanted-- > 0;
       ++i)
    getPool().async([job] {
      std::fesetenv(&job->environment);
      work(job);
    });
  for (int64_t number = job->next++; number < job->count;
       number = job->next++) {
    if (const char *message =
            catchAssertion([&] { job->task(job->context, number); })) {
      std::scoped_lock lock(job->mutex);
      if (!job->failedAssertion || number < job->firstFailed) {
        job->firstFailed = number;
        job->failedAssertion = message;
      }
    }
    if (--job->unfinished == 0) {
      std::scoped_lock lock(job->mutex);
      job->finished.notify_one();
    }
  }
}

/// Returns the message of the first task that failed, or null.
static const char *share(void (*task)(void *, int64_t), void *context,
                         int64_t count, int64_t threads) {
  auto job = std::make_shared<Job>();
  job->task = task;
  job->context = context;
  job->unfinished = job->count = count;
  job->helpersWanted = threads - 1;
  std::fegetenv(&job->environment);
  work(job);

  // The last tasks are often done sooner than a sleeping thread would wake.
  using namespace std::chrono;
  auto patience = steady_clock::now() + 50us;
  while (job->unfinished != 0 && steady_clock::now() < patience)
    ;
  std::unique_lock lock(job->mutex);
  job->finished.wait(lock, [&] { return job->unfinished == 0; });
  return job->failedAssertion;
}

void quant_opt::cpu::runTasks(void (*task)(void *, int64_t), void *context,
                              int64_t count) {
  int64_t threads = std::min(count, countThreads());
  if (threads <= 1)
    for (int64_t number = 0; number < count; ++number)
      task(context, number);
  else if (const char *message = share(task, context, count, threads))
    failAssertion(message);
}
