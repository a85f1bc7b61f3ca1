// Makes the next synchronisation raise a RuntimeError, whose message is the text that the launcher
// gave to Launch::checks_indices().
void report_bad_value(Address fault) { report_bad_index(fault, int64_t(0), int64_t(-1)); }
