/* SPDX-License-Identifier: Apache-2.0 */
/* ~/.local/state/mpitrace: a folder for each job that was given none, or could not write to it. */
#ifndef MPITRACE_SAVER_SAVED_JOBS_H
#define MPITRACE_SAVER_SAVED_JOBS_H

#define NODE_FILE_SUFFIX ".tables"
#define EVIDENCE_SUFFIX ".evidence"

/* Makes the job's folder if need be, and returns its path. NULL on failure. */
const char *make_job_folder(const char *job);

/* Removes the oldest jobs' node files beyond the limits, if this process made the job's folder. */
void prune_saved_jobs(void);

#endif
