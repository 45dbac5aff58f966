"""Impurity, and the gain of every cut of a sorted node.

A sample adds an amount to one sum for each output: its weight to its class's, or weight x target. A child with
sums s and weight w then scores, summed over s,

    s^2 / w       for gini and squared error,
    s log(s / w)  for entropy and Poisson deviance,

and a cut gains its children's scores less the node's. Two classes under gini are one target of 0 or 1.
"""

from libc.math cimport M_LN2, log
from libc.string cimport memset

from ._sorting cimport key_of, number_of


cdef extern from * nogil:
    """
    // Keeps the better of two gains without a branch, which small nodes would mispredict. Gains are not negative,
    // so they order like their bits, and -1 stands for none.
    struct Leader {
        int64_t bits = -1;
        ptrdiff_t place = 0;
        void offer(double gain, bool is_allowed, ptrdiff_t at) {
            int64_t offered;
            memcpy(&offered, &gain, 8);
            offered |= int64_t(is_allowed) - 1;
            place ^= (place ^ at) & -ptrdiff_t(offered > bits);
            bits = offered > bits ? offered : bits;
        }
        double gain() const {
            double value;
            memcpy(&value, &bits, 8);
            return bits < 0 ? -1 : value;
        }
    };
    """
    cdef cppclass Leader:
        Size place
        void offer(double gain, bint is_allowed, Size at)
        double gain()


cdef enum:
    TABULATED = 2048


cdef double[TABULATED] X_LOG_X
cdef int whole
for whole in range(1, TABULATED):
    X_LOG_X[whole] = whole * log(whole)


cdef inline double x_log_x(double x) noexcept nogil:
    if 0 <= x < TABULATED and x == <int>x:
        return X_LOG_X[<int>x]
    return x * log(x) if x > 0 else 0


cdef inline Size value_number(const Targets* targets, const Sample* sample, Size output) noexcept nogil:
    """Of a sample's class, among those of all outputs."""
    if output == 0:
        return sample.label
    return output * targets.n_classes + targets.labels[sample.row * targets.n_outputs + output]


cdef void describe(Node* node, const Targets* targets) noexcept nogil:
    """Fills in the items, sums, weight and impurity. That is 0 just if all targets are equal."""
    if targets.labels == NULL:
        describe_values(node, targets)
    elif targets.n_outputs == 1 and targets.n_classes <= 2 and not targets.is_logarithmic:
        describe_two_classes(node)
    else:
        describe_classes(node, targets)


cdef void describe_two_classes(Node* node) noexcept nogil:
    cdef const Sample* samples = node.samples
    cdef Item* items = node.items
    cdef double amount, weight = 0, total = 0
    cdef int32_t first = samples[0].label
    cdef Size i
    for i in range(node.count):
        amount = samples[i].weight * (samples[i].label != first)
        items[i] = Item(amount, samples[i].weight, 0, 1)
        weight, total = weight + samples[i].weight, total + amount
    node.n_sums, node.sums[0], node.weight, node.gain_factor = 1, total, weight, 2
    node.impurity = max(2 * (total / weight) * (1 - total / weight), 1e-300 if total else 0)


cdef void describe_classes(Node* node, const Targets* targets) noexcept nogil:
    """Only the classes that are present get a sum."""
    cdef Size i, output, label, n_sums = 0, n_outputs = targets.n_outputs
    cdef double weight = 0, score = 0
    cdef Sample sample
    for i in range(node.count):
        sample = node.samples[i]
        weight += sample.weight
        for output in range(n_outputs):
            label = value_number(targets, &sample, output)
            if node.index_of[label] < 0:
                node.index_of[label], node.present[n_sums], node.sums[n_sums] = n_sums, label, 0
                n_sums += 1
            node.sums[node.index_of[label]] += sample.weight
            node.items[i * n_outputs + output] = Item(sample.weight, sample.weight, node.index_of[label], 1)
    for i in range(n_sums):
        node.index_of[node.present[i]] = -1
        score += x_log_x(node.sums[i] / weight) / M_LN2 if targets.is_logarithmic else (node.sums[i] / weight) ** 2
    node.n_sums, node.weight = n_sums, weight
    node.gain_factor = (1 / M_LN2 if targets.is_logarithmic else 1) / n_outputs
    node.impurity = 0 if n_sums == n_outputs else max(1e-300, (not targets.is_logarithmic) - score / n_outputs)
    if n_outputs == 1 and n_sums == 2 and not targets.is_logarithmic:
        describe_two_classes(node)


cdef void describe_values(Node* node, const Targets* targets) noexcept nogil:
    """Squared error measures targets from the first, so that their offset cannot matter."""
    cdef const Sample* samples = node.samples
    cdef Size i, output, n_outputs = targets.n_outputs
    cdef const double* values
    cdef double y, first, origin, weight = 0, total, spread, impurity = 0
    cdef bint varies = False
    for output in range(n_outputs):
        values = targets.values + output
        first = values[samples[0].row * n_outputs]
        origin, weight, total, spread = 0 if targets.is_logarithmic else first, 0, 0, 0
        for i in range(node.count):
            y = values[samples[i].row * n_outputs]
            varies |= y != first
            y -= origin
            node.items[i * n_outputs + output] = Item(samples[i].weight * y, samples[i].weight, output, 1)
            weight, total = weight + samples[i].weight, total + samples[i].weight * y
            spread += samples[i].weight * (x_log_x(y) if targets.is_logarithmic else y * y)
        node.sums[output] = total
        impurity += spread / weight - (x_log_x(total / weight) if targets.is_logarithmic else (total / weight) ** 2)
    node.n_sums, node.weight, node.gain_factor = n_outputs, weight, 1.0 / n_outputs
    node.impurity = max(1e-300, impurity / n_outputs) if varies else 0


cdef Scanned scan(
    const Node* node, const Targets* targets, const Entry* entries, Size count, const Item* items, double* left
) noexcept nogil:
    """The best cut between two keys of sorted entries, which name items. `left` is scratch for the sums."""
    if targets.is_logarithmic or targets.n_outputs > 1:
        return scan_any(node, targets, entries, count, items, left)
    if node.n_sums == 1:
        return scan_one_sum(node, entries, count, items)
    return scan_classes(node, entries, count, items, left)


cdef inline bint allows(const Node* node, const Entry* entry, Size n_left, double weight) noexcept nogil:
    """A cut after this entry."""
    return (
        (key_of(entry[0]) != key_of(entry[1])) & (min(n_left, node.count - n_left) >= node.least_count)
        & (min(weight, node.weight - weight) >= node.least_weight)
    )


cdef Scanned scan_one_sum(const Node* any_node, const Entry* entries, Size count, const Item* items) noexcept nogil:
    """The gain is (s W - S w)^2 / (W w (W - w)), which cancels nothing of the node's own score."""
    cdef Node node = any_node[0]
    cdef double gain, amount = 0, weight = 0, total = node.sums[0]
    cdef Size i, n_left = 0
    cdef const Item* item
    cdef Leader leader
    for i in range(count - 1):
        item = items + number_of(entries[i])
        amount, weight, n_left = amount + item.amount, weight + item.weight, n_left + item.count
        gain = (amount * node.weight - total * weight) ** 2 / (weight * (node.weight - weight))
        leader.offer(gain, allows(&node, entries + i, n_left, weight), i)
    return Scanned(leader.gain() / node.weight, leader.place)


cdef Scanned scan_classes(
    const Node* any_node, const Entry* entries, Size count, const Item* items, double* left
) noexcept nogil:
    """Keeps each child's sum of squares up to date, so that an entry costs the same for any number of classes."""
    cdef Node node = any_node[0]
    cdef double before, right_weight, score, weight = 0, left_squares = 0, right_squares = 0
    cdef Size i, n_left = 0
    cdef const Item* item
    cdef Leader leader
    for i in range(node.n_sums):
        left[i] = 0
        right_squares += node.sums[i] ** 2
    cdef double own_score = right_squares / node.weight
    for i in range(count - 1):
        item = items + number_of(entries[i])
        before = left[item.index]
        left[item.index] = before + item.weight
        left_squares += item.weight * (2 * before + item.weight)
        right_squares -= item.weight * (2 * (node.sums[item.index] - before) - item.weight)
        weight, n_left = weight + item.weight, n_left + item.count
        right_weight = node.weight - weight
        # The bound keeps the rounding of the larger sums from looking like a gain.
        score = left_squares * right_weight + min(right_squares, right_weight * right_weight) * weight
        leader.offer(score / (weight * right_weight), allows(&node, entries + i, n_left, weight), i)
    return Scanned(max(0, leader.gain() - own_score) if leader.gain() >= 0 else -1, leader.place)


cdef Scanned scan_any(
    const Node* node, const Targets* targets, const Entry* entries, Size count, const Item* items, double* left
) noexcept nogil:
    cdef Size i, j, n_left = 0, n_outputs = targets.n_outputs
    cdef double gain, weight = 0
    cdef const Item* item
    cdef Leader leader
    memset(left, 0, node.n_sums * sizeof(double))
    for i in range(count - 1):
        item = items + number_of(entries[i]) * n_outputs
        weight, n_left = weight + item.weight, n_left + item.count
        for j in range(n_outputs):
            left[item[j].index] += item[j].amount
        if allows(node, entries + i, n_left, weight):
            gain = gain_of(node, targets, left, weight)
            leader.offer(gain, gain >= 0, i)
    return Scanned(leader.gain(), leader.place)


cdef inline double gain_of(const Node* node, const Targets* targets, const double* left, double weight) noexcept nogil:
    """Negative if a child would have no positive target, since its Poisson mean would be 0."""
    cdef Size j
    cdef double right, gain = 0, right_weight = node.weight - weight
    if not targets.is_logarithmic:
        for j in range(node.n_sums):
            gain += (left[j] * node.weight - node.sums[j] * weight) ** 2
        return gain / (weight * right_weight * node.weight)
    for j in range(node.n_sums):
        right = node.sums[j] - left[j]
        if targets.labels != NULL:
            gain += x_log_x(left[j]) + x_log_x(right) - x_log_x(node.sums[j])
        elif min(left[j], right) > 1e-12 * node.sums[j]:
            gain += left[j] * log(left[j] * node.weight / (weight * node.sums[j]))
            gain += right * log(right * node.weight / (right_weight * node.sums[j]))
        else:
            return -1
    if targets.labels != NULL:
        gain -= targets.n_outputs * (x_log_x(weight) + x_log_x(right_weight) - x_log_x(node.weight))
    return gain if gain > 0 else 0


cdef void write_value(const Targets* targets, const Sample* samples, Size count, double* out) noexcept nogil:
    """A leaf's share of each class, or its mean, for each output."""
    cdef Size i, output, n_outputs = targets.n_outputs, n_values = n_outputs * targets.n_classes
    cdef const double* first = targets.values + samples[0].row * n_outputs
    cdef double weight = 0
    for i in range(n_values):
        out[i] = 0
    for i in range(count):
        weight += samples[i].weight
        for output in range(n_outputs):
            if targets.labels == NULL:
                out[output] += samples[i].weight * (targets.values[samples[i].row * n_outputs + output] - first[output])
            else:
                out[value_number(targets, samples + i, output)] += samples[i].weight
    for i in range(n_values):
        out[i] = out[i] / weight + (first[i] if targets.labels == NULL else 0)
