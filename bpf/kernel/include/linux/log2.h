/* BCC includes this file; our programs need nothing from it. */
