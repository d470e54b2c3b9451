//===- Trace.cpp - A timeline of the blocks of many launches --------------===//

#include "quant-opt/Runtime/Trace.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/TraceRecord.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iomanip>
#include <map>

using nlohmann::json;

namespace quant_opt::runtime {
namespace {

using enum TraceField;

struct Record {
  uint64_t operator[](TraceField field) const {
    return fields[static_cast<size_t>(field)];
  }
  std::array<uint64_t, kTraceFields> fields;
};

struct Phase {
  TraceField field;
  /// The moment, and the time that leads up to it.
  const char *moment;
  const char *span;
};

constexpr std::array kPhases = {Phase{Start, "start", nullptr},
                                Phase{FirstCopy, "first copy", nullptr},
                                Phase{Waited, "waited", "predecessor"},
                                Phase{FirstData, "first data", "first data"},
                                Phase{LastCopy, "last copy", nullptr},
                                Phase{LastStep, "last step", "steps"},
                                Phase{End, "end", "finish"}};

double toMicroseconds(uint64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1000;
}

/// Perfetto reserves process 0.
uint64_t getProcess(uint64_t multiprocessor) { return multiprocessor + 1; }

/// The tracks of each SM, on which slices must nest or follow in turn.
class Tracks {
public:
  /// Takes the first track that is free from `start`, until `end`. Starts must
  /// not decrease.
  size_t take(uint64_t multiprocessor, uint64_t start, uint64_t end) {
    std::vector<uint64_t> &own = ends[multiprocessor];
    size_t track =
        std::ranges::find_if(own, [&](uint64_t at) { return at <= start; }) -
        own.begin();
    own.resize(std::max(own.size(), track + 1));
    own[track] = end;
    return track;
  }

  std::map<uint64_t, std::vector<uint64_t>> ends;
};

} // namespace

struct Trace::Timeline {
  struct Block {
    size_t launch;
    size_t number;
    Record record;
  };
  std::vector<Entry> launches;
  /// Those that have run, by their start.
  std::vector<Block> blocks;

  double getTime(uint64_t time) const {
    uint64_t origin = blocks.front().record[Start];
    return toMicroseconds(std::max(time, origin) - origin);
  }
};

Resource Trace::addLaunch(const Device &device, std::string function,
                          std::string kernel, int64_t blocks) {
  constexpr size_t kPoolBytes = 1 << 20;
  // The host holds a copy of each block's record.
  constexpr int64_t kMaxBlocks = 1 << 22;
  if (blocks > kMaxBlocks)
    throw Error(QuantOptErrorArgument, "expected at most ", kMaxBlocks,
                " blocks in a traced launch, got ", blocks);
  std::scoped_lock lock(mutex);
  if (!this->device)
    this->device = std::make_unique<Device>(device);
  if (*this->device != device)
    throw Error(QuantOptErrorArgument,
                "expected all launches of a trace on one GPU");
  size_t bytes = blocks * sizeof(Record);
  if (usedBytes + bytes > poolBytes) {
    size_t size = std::max(bytes, kPoolBytes);
    pool = device.upload(std::vector<uint8_t>(size));
    poolBytes = size;
    usedBytes = 0;
  }
  Resource records(pool, static_cast<char *>(pool.get()) + usedBytes);
  usedBytes += bytes;
  entries.push_back({std::move(function), std::move(kernel), blocks, records});
  return records;
}

Trace::Timeline Trace::read() const {
  std::scoped_lock lock(mutex);
  Timeline timeline{entries, {}};
  if (device)
    device->synchronize();
  for (size_t launch = 0; launch < entries.size(); ++launch) {
    std::vector<Record> records(entries[launch].blocks);
    device->download(entries[launch].records.get(),
                     {reinterpret_cast<uint8_t *>(records.data()),
                      records.size() * sizeof(Record)});
    for (size_t block = 0; block < records.size(); ++block)
      if (records[block][Start] != 0)
        timeline.blocks.push_back({launch, block, records[block]});
  }
  if (timeline.blocks.empty())
    throw Error(QuantOptErrorArgument,
                entries.empty() ? "the trace has no launch on a GPU"
                                : "no launch of the trace has run; replay the "
                                  "graph that captured them");
  std::ranges::sort(timeline.blocks, {},
                    [](const auto &block) { return block.record[Start]; });
  return timeline;
}

// Each SM is a process. Blocks that share it get threads of their own: an even
// one for their phases, and the next for their copies.
std::string Trace::getJson() const {
  Timeline timeline = read();
  json events = json::array();
  Tracks tracks;
  for (const Timeline::Block &block : timeline.blocks) {
    const Record &record = block.record;
    const Entry &launch = timeline.launches[block.launch];
    uint64_t end = std::ranges::max(std::span(record.fields).subspan(1));
    size_t track = 2 * tracks.take(record[Multiprocessor], record[Start], end);
    auto add = [&](std::string_view name, size_t thread, uint64_t from,
                   uint64_t to) {
      events.push_back(
          {{"name", name},
           {"cat", launch.kernel},
           {"ph", "X"},
           {"pid", getProcess(record[Multiprocessor])},
           {"tid", 1000 * getProcess(record[Multiprocessor]) + thread},
           {"ts", timeline.getTime(from)},
           {"dur", toMicroseconds(std::max(from, to) - from)}});
    };
    add(launch.kernel, track, record[Start], end);
    events.back()["args"] = {{"function", launch.function},
                             {"launch", block.launch},
                             {"block", block.number}};
    uint64_t reached = record[Start];
    for (const Phase &phase : kPhases) {
      if (!phase.span || record[phase.field] < reached)
        continue;
      add(phase.field == End && record[LastStep] == 0 ? "work" : phase.span,
          track, reached, record[phase.field]);
      reached = record[phase.field];
    }
    if (record[FirstCopy] != 0)
      add("copies", track + 1, record[FirstCopy], record[LastCopy]);
  }

  for (const auto &[multiprocessor, ends] : tracks.ends) {
    std::ostringstream name;
    name << "SM " << std::setw(3) << std::setfill('0') << multiprocessor;
    events.push_back({{"name", "process_name"},
                      {"ph", "M"},
                      {"pid", getProcess(multiprocessor)},
                      {"args", {{"name", name.str()}}}});
  }
  return json{{"displayTimeUnit", "ns"}, {"traceEvents", events}}.dump();
}

std::string Trace::getSummary() const {
  Timeline timeline = read();
  std::vector<std::vector<const Record *>> launches(timeline.launches.size());
  for (const Timeline::Block &block : timeline.blocks)
    launches[block.launch].push_back(&block.record);

  std::ostringstream text;
  text << std::fixed << std::setprecision(2)
       << "min/median/max over blocks, in us from the first block's start\n";
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].empty())
      continue;
    std::map<uint64_t, size_t> counts;
    size_t most = 0;
    for (const Record *record : launches[i])
      most = std::max(most, ++counts[(*record)[Multiprocessor]]);
    text << i << " @" << timeline.launches[i].function << ' '
         << timeline.launches[i].kernel << ": " << launches[i].size()
         << " blocks on " << counts.size() << " SMs, at most " << most
         << " on one\n";
    for (const Phase &phase : kPhases) {
      std::vector<double> times;
      for (const Record *record : launches[i])
        if (uint64_t time = (*record)[phase.field])
          times.push_back(timeline.getTime(time));
      if (times.empty())
        continue;
      std::ranges::sort(times);
      text << "  " << phase.moment << ' ' << times.front() << '/'
           << times[times.size() / 2] << '/' << times.back();
    }
    text << '\n';
  }
  return text.str();
}

} // namespace quant_opt::runtime
