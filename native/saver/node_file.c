/* SPDX-License-Identifier: Apache-2.0 */
#include "node_file.h"

#include "saved_jobs.h"

#include <fcntl.h>
#include <unistd.h>

static bool write_draft(const char *path, bool (*fill)(FILE *))
{
    /* Few and large writes suit a shared file system. */
    static char buffer[1 << 20];
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    FILE *stream = file < 0 ? NULL : fdopen(file, "w");
    if (!stream) {
        close(file);
        return false;
    }
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    bool is_whole = fill(stream);
    return fclose(stream) == 0 && is_whole;
}

static bool replace_in(const char *folder, const char *name, bool (*fill)(FILE *))
{
    char draft[NODE_PATH_BYTES];
    char path[NODE_PATH_BYTES];
    snprintf(draft, sizeof draft, "%s/.%s" NODE_FILE_SUFFIX, folder, name);
    snprintf(path, sizeof path, "%s/%s" NODE_FILE_SUFFIX, folder, name);
    if (write_draft(draft, fill) && rename(draft, path) == 0)
        return true;
    unlink(draft);
    return false;
}

static void remove_from(const char *folder, const char *name)
{
    char path[NODE_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s" NODE_FILE_SUFFIX, folder, name);
    unlink(path);
}

static void leave_job_folder(struct node_file *file)
{
    if (!file->job_folder)
        return;
    remove_from(file->job_folder, file->name);
    rmdir(file->job_folder);
    file->job_folder = NULL;
}

void node_file_replace(struct node_file *file, bool (*fill)(FILE *))
{
    if (file->folder[0] && replace_in(file->folder, file->name, fill)) {
        file->is_in_folder = true;
        leave_job_folder(file);
        return;
    }
    if (file->job_folder && replace_in(file->job_folder, file->name, fill))
        return;
    /* Make the folder again if it has gone: another node's saver removes it once it is empty. */
    const char *made = make_job_folder(file->job);
    if (!made)
        return;
    file->job_folder = made;
    replace_in(made, file->name, fill);
    prune_saved_jobs();
}

void node_file_remove(struct node_file *file)
{
    if (file->is_in_folder)
        remove_from(file->folder, file->name);
    leave_job_folder(file);
}

bool node_file_beside(const struct node_file *file, char path[NODE_PATH_BYTES], const char *prefix,
                      const char *suffix)
{
    const char *folder = file->job_folder ? file->job_folder : file->folder;
    snprintf(path, NODE_PATH_BYTES, "%s/%s%s%s", folder, prefix, file->name, suffix);
    return folder[0];
}
