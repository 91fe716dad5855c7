int winze_placeholder;
