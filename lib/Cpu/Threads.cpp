//===- Threads.cpp - Tasks on several threads -----------------------------===//

#include "Threads.h"
#include "Faults.h"

#include "llvm/Support/ThreadPool.h"

#include <cfenv>
#include <dlfcn.h>
#include <pthread.h>

using namespace quant_opt::cpu;

namespace {

/// Threads take its tasks in turn, so each does what it has time for.
class Job {
public:
  Job(TaskFn task, void *context, int64_t count)
      : task(task), context(context), count(count), unfinished(count) {
    std::fegetenv(&environment);
  }

  int64_t countUnclaimed() const { return count - next; }
  void work();
  /// Returns the message of the first task that failed, or null.
  const char *wait();

private:
  TaskFn task;
  void *context;
  int64_t count;
  /// The caller's, since PyTorch can have it flush subnormals.
  std::fenv_t environment;
  std::atomic<int64_t> next = 0, unfinished;

  std::mutex mutex;
  std::condition_variable finished;
  int64_t firstFailed = INT64_MAX;
  const char *failedAssertion = nullptr;
};

} // namespace

void Job::work() {
  std::fenv_t own;
  std::fegetenv(&own);
  std::fesetenv(&environment);
  for (int64_t number = next++; number < count; number = next++) {
    if (const char *message = catchAssertion([&] { task(context, number); })) {
      std::scoped_lock lock(mutex);
      if (number < firstFailed) {
        firstFailed = number;
        failedAssertion = message;
      }
    }
    if (--unfinished == 0) {
      std::scoped_lock lock(mutex);
      finished.notify_one();
    }
  }
  std::fesetenv(&own);
}

const char *Job::wait() {
  // The last tasks are often done sooner than a sleeping thread would wake.
  using namespace std::chrono;
  auto patience = steady_clock::now() + 50us;
  while (unfinished != 0 && steady_clock::now() < patience)
    ;
  std::unique_lock lock(mutex);
  finished.wait(lock, [&] { return unfinished == 0; });
  return failedAssertion;
}

/// Never destroyed: a forked child has none of its threads to join, and starts
/// its own.
static std::atomic<llvm::StdThreadPool *> pool;
/// There, OpenMP would wait for its lost threads forever.
static bool isForked = false;
[[maybe_unused]] static const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] {
      pool = nullptr;
      isForked = true;
    });

/// Those of the affinity mask, or fewer if OMP_NUM_THREADS says so.
static int64_t countThreads() {
  static const int64_t count = [] {
    unsigned available = llvm::hardware_concurrency().compute_thread_count();
    unsigned wanted = 0;
    llvm::StringRef(std::getenv("OMP_NUM_THREADS"))
        .trim()
        .consumeInteger(10, wanted);
    return wanted == 0 ? available : std::min(wanted, available);
  }();
  return count;
}

/// Has the threads besides a caller's.
static llvm::StdThreadPool &getPool() {
  llvm::StdThreadPool *current = pool;
  if (current)
    return *current;
  auto fresh = std::make_unique<llvm::StdThreadPool>(
      llvm::hardware_concurrency(countThreads() - 1));
  return pool.compare_exchange_strong(current, fresh.get()) ? *fresh.release()
                                                            : *current;
}

/// Each thread wakes at most two more, so that none spends long on it. One that
/// wakes after the job is done finds nothing to do, and has delayed nothing.
static void workOnPool(const std::shared_ptr<Job> &job, int64_t threads) {
  int64_t others = std::min(threads, job->countUnclaimed()) - 1;
  for (int64_t half : {others - others / 2, others / 2})
    if (half > 0)
      getPool().async([job, half] { workOnPool(job, half); });
  job->work();
}

/// A process with OpenMP, such as PyTorch's, has threads that spin on every
/// processor between its ops. A second set would get half of the time.
static const char *share(TaskFn task, void *context, int64_t count) {
  using Parallel = void (*)(void (*)(void *), void *, unsigned, unsigned);
  static const auto parallel =
      reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  auto job = std::make_shared<Job>(task, context, count);
  if (parallel && !isForked)
    parallel([](void *shared) { static_cast<Job *>(shared)->work(); },
             job.get(), /*num_threads=*/0, /*flags=*/0);
  else
    workOnPool(job, countThreads());
  return job->wait();
}

void quant_opt::cpu::runTasks(TaskFn task, void *context, int64_t count) {
  if (count == 1)
    task(context, 0);
  else if (const char *message = share(task, context, count))
    failAssertion(message);
}
