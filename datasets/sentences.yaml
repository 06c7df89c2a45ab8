# A non-recursive grammar of everyday English. See README.md for the format.
#
# A scene's slots combine freely, so a new phrase must fit every phrase in the
# scene's other slots and repeat none of them. Only `time` and `day` name a time.
#
#   role        a singular subject
#   task        a short verb phrase that can take a place
#   job         a longer verb phrase, complete in itself
#   place       where a task happens
#   opening     a fronted clause
#   meanwhile   a clause about something else going on
#   background  the body of a relative clause about the subject

sentence:
  - "{bare}"
  - "{brief}"
  - "{kitchen}"
  - "{harbour}"
  - "{workshop}"
  - "{garden}"
  - "{library}"
  - "{station}"
  - "{farm}"
  - "{market}"
  - "{school}"
  - "{campsite}"
  - "{office}"
  - "{home}"
  - "{beach}"
  - "{theatre}"

# The shortest sentences, which belong to no scene.
bare:
  - "{anyone} {verb}."
brief:
  - "{anyone} {verb} {day}."
  - "the {person} {verb}."
  - "{name} {manner_verb}."
  - "{name} {verb} {day}."
  - "the {person} {manner_verb}."
  - "{name} {manner_verb} {day}."
anyone:
  - "{name}"
  - "{group}"
# One token each under the SmolLM2, GPT-2 and Pythia tokenizers.
name: [
  Adam, Alan, Alex, Alice, Amy, Andrew, Anna, Anne, Arthur, Barbara, Ben, Carl, Carlos,
  Carol, Charles, Chris, Claire, Daniel, David, Diana, Edward, Elizabeth, Ellen, Emily,
  Emma, Eric, Eva, Frank, Fred, George, Hannah, Harry, Helen, Henry, Ian, Isaac, Jack,
  Jacob, James, Jane, Jason, Jennifer, Jessica, Jim, Joan, Joe, John, Jose, Joseph,
  Julia, Karen, Kate, Kevin, Kim, Laura, Lee, Leo, Linda, Lisa, Louis, Lucy, Luke,
  Margaret, Maria, Martha, Martin, Mary, Matthew, Michael, Nancy, Nick, Oliver, Patrick,
  Paul, Peter, Philip, Rachel, Rebecca, Richard, Robert, Ruth, Ryan, Sam, Sarah, Simon,
  Sophie, Stephen, Susan, Thomas, Tom, Victor, Walter, Ali, Ahmed, Omar, Juan, Sara
  ]
# One token each under the SmolLM2, GPT-2 and Pythia tokenizers.
group: [
  farmers, workers, students, teachers, children, parents, friends, people, doctors,
  artists, writers, players, families, women, men, girls, boys, kids, engineers,
  scientists, members, customers, everyone, everybody, someone, we, they, he, she
  ]
# One token each under the SmolLM2, GPT-2 and Pythia tokenizers.
verb: [
  waited, smiled, laughed, nodded, arrived, left, returned, stayed, rested, slept,
  walked, danced, sang, agreed, listened, watched, helped, worked, paused, stopped,
  continued, followed, answered, replied, spoke, talked, ate, cooked, studied, played,
  relaxed, hurried, ran, stood, sat, sighed, called, visited, paid, won, voted,
  volunteered, departed, entered, hesitated, celebrated, travelled, wandered,
  approached, responded
  ]
person: [
  farmer, teacher, baker, doctor, nurse, driver, student, painter, sailor, child, girl,
  boy, guest, visitor, captain, pilot, tailor, waiter, writer, artist, coach, dancer,
  singer, clerk, guide, owner, manager, neighbour, gardener, cook, judge, mayor, poet,
  porter, builder, lawyer, dentist, editor, author, ranger, shepherd, merchant,
  engineer, architect, musician, professor, tourist, customer, passenger, athlete
  ]
manner_verb:
  - waited patiently
  - waited outside
  - smiled warmly
  - smiled back
  - laughed happily
  - nodded politely
  - nodded slowly
  - arrived early
  - arrived late
  - left early
  - returned home
  - stayed indoors
  - stayed behind
  - rested briefly
  - slept well
  - slept late
  - walked home
  - walked slowly
  - danced gracefully
  - sang beautifully
  - waved goodbye
  - agreed immediately
  - listened carefully
  - watched closely
  - worked hard
  - worked late
  - answered promptly
  - spoke kindly
  - ate breakfast
  - ate lunch
  - cooked dinner
  - played chess
  - played tennis
  - hurried home
  - ran upstairs
  - stood up
  - sat down
  - went shopping
  - went swimming
  - came inside
  - woke early
  - made tea
  - drove home
  - paid cash
  - said hello
day:
  - yesterday
  - today
  - earlier
time:
  - yesterday
  - on Monday
  - on Tuesday
  - on Wednesday
  - on Thursday
  - on Friday
  - on Saturday
  - on Sunday
  - last Monday
  - last Thursday
  - last Friday
  - that morning
  - that afternoon
  - yesterday morning
  - one afternoon
  - the next morning
  - two days ago
  - on Tuesday morning
  - on Wednesday afternoon
  - early on Friday

# Scene: kitchen
kitchen:
  - "{name} {kitchen_task}."
  - "{kitchen_who} {kitchen_task} {time}."
  - "{kitchen_who} {kitchen_task} {kitchen_place}."
  - "{kitchen_role} {kitchen_task}."
  - "{kitchen_who} {kitchen_job}."
  - "{time}, {kitchen_who} {kitchen_task} {kitchen_place}."
  - "{time}, {kitchen_who} {kitchen_job}."
  - "{kitchen_who} {kitchen_task} {kitchen_meanwhile}."
  - "{kitchen_opening}, {kitchen_who} {kitchen_task}."
  - "{kitchen_who} {kitchen_task} and then {kitchen_job}."
  - "{kitchen_opening}, {kitchen_who} {kitchen_job}."
  - "{kitchen_meanwhile}, {kitchen_who} {kitchen_job}."
  - "{kitchen_who}, who {kitchen_background}, {kitchen_task} {kitchen_place}."
  - "{name} {kitchen_job}, and {kitchen_role} {kitchen_task}."
  - "{time}, {kitchen_who} {kitchen_job} {kitchen_meanwhile}."
  - "{kitchen_opening}, {kitchen_who} {kitchen_task} {kitchen_place} and {kitchen_job}."
  - "{kitchen_who}, who {kitchen_background}, {kitchen_task} and then {kitchen_job}."
  - "{kitchen_opening}, {kitchen_who} {kitchen_job} {kitchen_meanwhile}."
  - "{time}, {kitchen_role} {kitchen_task} {kitchen_place} while {name} {kitchen_job}."
  - "{kitchen_opening}, {kitchen_who} {kitchen_task} and {kitchen_job} {kitchen_meanwhile}."
  - "{time}, {kitchen_who}, who {kitchen_background}, {kitchen_job} {kitchen_meanwhile}."
kitchen_who:
  - "{name}"
  - "{kitchen_role}"
kitchen_role:
  - the cook
  - the chef
  - the baker
  - my aunt
  - our host
  - the new apprentice
  - the young caterer
  - my grandfather
kitchen_task:
  - peeled the potatoes
  - chopped the onions
  - washed the dishes
  - sliced the bread
  - made tea
  - grated some cheese
  - rinsed the rice
  - dried the plates
  - squeezed two lemons
  - cooked pasta
  - folded the napkins
  - prepared a salad
kitchen_job:
  - rolled out the pastry for an apple pie
  - put the butter back in the fridge
  - wiped the counter with a damp cloth
  - measured the flour into a large bowl
  - filled three jars with strawberry jam
  - sharpened the knives on a stone
  - whisked the eggs with a little milk
  - set out a tray of cups
  - crushed some garlic for the sauce
  - swept the floor with care
kitchen_place:
  - in the kitchen
  - by the sink
  - in the hotel kitchen
  - near the pantry
  - in the farmhouse kitchen
kitchen_opening:
  - once the oven was hot
  - before the guests arrived
  - soon after the groceries were unpacked
  - after opening a window
  - when the shopping list was done
  - after putting on an apron
kitchen_meanwhile:
  - while the soup simmered on the stove
  - while the cake cooled on a rack
  - as the smell of coffee drifted upstairs
  - while the cat watched from the doorway
  - while the beans soaked
  - while the others laid the table
kitchen_background:
  - had offered to help with the meal
  - had always enjoyed feeding people
  - had once run a small cafe
  - had planned the whole menu
  - knew where everything was kept

# Scene: harbour
harbour:
  - "{name} {harbour_task}."
  - "{harbour_who} {harbour_task} {time}."
  - "{harbour_who} {harbour_task} {harbour_place}."
  - "{harbour_role} {harbour_task}."
  - "{harbour_who} {harbour_job}."
  - "{time}, {harbour_who} {harbour_task} {harbour_place}."
  - "{time}, {harbour_who} {harbour_job}."
  - "{harbour_who} {harbour_task} {harbour_meanwhile}."
  - "{harbour_opening}, {harbour_who} {harbour_task}."
  - "{harbour_who} {harbour_task} and then {harbour_job}."
  - "{harbour_opening}, {harbour_who} {harbour_job}."
  - "{harbour_meanwhile}, {harbour_who} {harbour_job}."
  - "{harbour_who}, who {harbour_background}, {harbour_task} {harbour_place}."
  - "{name} {harbour_job}, and {harbour_role} {harbour_task}."
  - "{time}, {harbour_who} {harbour_job} {harbour_meanwhile}."
  - "{harbour_opening}, {harbour_who} {harbour_task} {harbour_place} and {harbour_job}."
  - "{harbour_who}, who {harbour_background}, {harbour_task} and then {harbour_job}."
  - "{harbour_opening}, {harbour_who} {harbour_job} {harbour_meanwhile}."
  - "{time}, {harbour_role} {harbour_task} {harbour_place} while {name} {harbour_job}."
  - "{harbour_opening}, {harbour_who} {harbour_task} and {harbour_job} {harbour_meanwhile}."
  - "{time}, {harbour_who}, who {harbour_background}, {harbour_job} {harbour_meanwhile}."
harbour_who:
  - "{name}"
  - "{harbour_role}"
harbour_role:
  - the sailor
  - the captain
  - the fisherman
  - the skipper
  - my uncle
  - the old boatman
  - the youngest deckhand
  - the first mate
harbour_task:
  - mended the nets
  - coiled the ropes
  - sorted the catch
  - folded the sails
  - stacked the crates
  - studied the chart
  - checked the compass
  - rinsed the buckets
  - sold fish
  - untangled a line
  - cleaned the oars
  - counted the crabs
harbour_job:
  - loaded fresh water onto the boat
  - scrubbed the deck with a stiff brush
  - tied the dinghy to an iron ring
  - carried a box of ice aboard
  - hung the wet jackets up to dry
  - scraped the seaweed off the anchor
  - raised a small blue flag
  - filled the tank with fuel
  - rolled an empty barrel up the ramp
  - greased the winch by hand
harbour_place:
  - on the quay
  - at the harbour
  - on the pier
  - beside the dock
  - near the lighthouse
harbour_opening:
  - once the fog had lifted
  - before the tide turned
  - after hearing the forecast
  - although the wind was cold
  - soon after the rain stopped
  - after talking to the pilot
harbour_meanwhile:
  - while the gulls circled overhead
  - as the ferry crossed the bay
  - while a seal watched from the rocks
  - as a yacht sailed past
  - while the rest of the crew ate
  - while some tourists took pictures
harbour_background:
  - had grown up on the coast
  - had just returned from the islands
  - knew every port in the region
  - had spent many years on ships
  - came from a nearby village

# Scene: workshop
workshop:
  - "{name} {workshop_task}."
  - "{workshop_who} {workshop_task} {time}."
  - "{workshop_who} {workshop_task} {workshop_place}."
  - "{workshop_role} {workshop_task}."
  - "{workshop_who} {workshop_job}."
  - "{time}, {workshop_who} {workshop_task} {workshop_place}."
  - "{time}, {workshop_who} {workshop_job}."
  - "{workshop_who} {workshop_task} {workshop_meanwhile}."
  - "{workshop_opening}, {workshop_who} {workshop_task}."
  - "{workshop_who} {workshop_task} and then {workshop_job}."
  - "{workshop_opening}, {workshop_who} {workshop_job}."
  - "{workshop_meanwhile}, {workshop_who} {workshop_job}."
  - "{workshop_who}, who {workshop_background}, {workshop_task} {workshop_place}."
  - "{name} {workshop_job}, and {workshop_role} {workshop_task}."
  - "{time}, {workshop_who} {workshop_job} {workshop_meanwhile}."
  - "{workshop_opening}, {workshop_who} {workshop_task} {workshop_place} and {workshop_job}."
  - "{workshop_who}, who {workshop_background}, {workshop_task} and then {workshop_job}."
  - "{workshop_opening}, {workshop_who} {workshop_job} {workshop_meanwhile}."
  - "{time}, {workshop_role} {workshop_task} {workshop_place} while {name} {workshop_job}."
  - "{workshop_opening}, {workshop_who} {workshop_task} and {workshop_job} {workshop_meanwhile}."
  - "{time}, {workshop_who}, who {workshop_background}, {workshop_job} {workshop_meanwhile}."
workshop_who:
  - "{name}"
  - "{workshop_role}"
workshop_role:
  - the carpenter
  - the joiner
  - my father
  - the apprentice
  - our neighbour
  - the cabinet maker
  - the old craftsman
  - my older sister
workshop_task:
  - sanded the shelves
  - measured the boards
  - sharpened a chisel
  - painted a stool
  - oiled the hinges
  - sorted the screws
  - built a box
  - polished the table
  - cut the timber
  - carved a spoon
  - repaired a chair
  - made toys
workshop_job:
  - glued the corners of a picture frame
  - fitted a brass handle to the drawer
  - swept the sawdust into a neat pile
  - drilled four holes in an oak beam
  - hung the hammers back on the wall
  - marked a plank with a pencil
  - wrapped a finished cradle in blankets
  - cleaned the brushes in a jar
  - drew a plan for a wardrobe
  - tightened the clamps by hand
workshop_place:
  - in the workshop
  - at the bench
  - in the garage
  - in the shed
  - by the open window
workshop_opening:
  - once the delivery had been unloaded
  - before the customer arrived
  - after putting on an apron
  - although the room was chilly
  - since there was plenty of time
  - after a short break
workshop_meanwhile:
  - while the varnish dried
  - while the dog slept by the door
  - as rain ran down the roof
  - while a friend poured some tea
  - while the stove warmed the building
  - as a visitor looked on
workshop_background:
  - had always liked working with wood
  - had learned the trade at a young age
  - took pride in every job
  - had several orders to fill
  - never left anything half done

# Scene: garden
garden:
  - "{name} {garden_task}."
  - "{garden_who} {garden_task} {time}."
  - "{garden_who} {garden_task} {garden_place}."
  - "{garden_role} {garden_task}."
  - "{garden_who} {garden_job}."
  - "{time}, {garden_who} {garden_task} {garden_place}."
  - "{time}, {garden_who} {garden_job}."
  - "{garden_who} {garden_task} {garden_meanwhile}."
  - "{garden_opening}, {garden_who} {garden_task}."
  - "{garden_who} {garden_task} and then {garden_job}."
  - "{garden_opening}, {garden_who} {garden_job}."
  - "{garden_meanwhile}, {garden_who} {garden_job}."
  - "{garden_who}, who {garden_background}, {garden_task} {garden_place}."
  - "{name} {garden_job}, and {garden_role} {garden_task}."
  - "{time}, {garden_who} {garden_job} {garden_meanwhile}."
  - "{garden_opening}, {garden_who} {garden_task} {garden_place} and {garden_job}."
  - "{garden_who}, who {garden_background}, {garden_task} and then {garden_job}."
  - "{garden_opening}, {garden_who} {garden_job} {garden_meanwhile}."
  - "{time}, {garden_role} {garden_task} {garden_place} while {name} {garden_job}."
  - "{garden_opening}, {garden_who} {garden_task} and {garden_job} {garden_meanwhile}."
  - "{time}, {garden_who}, who {garden_background}, {garden_job} {garden_meanwhile}."
garden_who:
  - "{name}"
  - "{garden_role}"
garden_role:
  - the gardener
  - my grandmother
  - our neighbour
  - the caretaker
  - my cousin
  - the retired teacher
  - the new tenant
  - the landlord
garden_task:
  - watered the roses
  - raked the leaves
  - planted beans
  - pulled up weeds
  - trimmed the hedge
  - picked some berries
  - sowed the peas
  - dug a trench
  - gathered herbs
  - turned the compost
  - planted tulips
  - washed the pots
garden_job:
  - tied the tomatoes to tall canes
  - spread straw around the young plants
  - filled a basket with ripe plums
  - pushed the wheelbarrow up the path
  - cut a bunch of flowers for the table
  - moved the seedlings into the shade
  - mowed the lawn in neat stripes
  - covered the lettuces with a net
  - hung a feeder from the apple tree
  - gave the fence a coat of paint
garden_place:
  - in the garden
  - behind the cottage
  - near the greenhouse
  - in the back yard
  - beside the pond
garden_opening:
  - once the dew had dried
  - before the sun grew too hot
  - after finding some gloves
  - since the weather was mild
  - although the ground was muddy
  - soon after the rain stopped
garden_meanwhile:
  - while the bees visited the lavender
  - while a robin watched from the wall
  - as the cat dozed on the steps
  - while the children played nearby
  - as white clouds drifted past
  - while the laundry aired on the line
garden_background:
  - loved being out of doors
  - had won a prize at the village show
  - had grown vegetables for years
  - never liked to sit still
  - had a few hours to spare

# Scene: library
library:
  - "{name} {library_task}."
  - "{library_who} {library_task} {time}."
  - "{library_who} {library_task} {library_place}."
  - "{library_role} {library_task}."
  - "{library_who} {library_job}."
  - "{time}, {library_who} {library_task} {library_place}."
  - "{time}, {library_who} {library_job}."
  - "{library_who} {library_task} {library_meanwhile}."
  - "{library_opening}, {library_who} {library_task}."
  - "{library_who} {library_task} and then {library_job}."
  - "{library_opening}, {library_who} {library_job}."
  - "{library_meanwhile}, {library_who} {library_job}."
  - "{library_who}, who {library_background}, {library_task} {library_place}."
  - "{name} {library_job}, and {library_role} {library_task}."
  - "{time}, {library_who} {library_job} {library_meanwhile}."
  - "{library_opening}, {library_who} {library_task} {library_place} and {library_job}."
  - "{library_who}, who {library_background}, {library_task} and then {library_job}."
  - "{library_opening}, {library_who} {library_job} {library_meanwhile}."
  - "{time}, {library_role} {library_task} {library_place} while {name} {library_job}."
  - "{library_opening}, {library_who} {library_task} and {library_job} {library_meanwhile}."
  - "{time}, {library_who}, who {library_background}, {library_job} {library_meanwhile}."
library_who:
  - "{name}"
  - "{library_role}"
library_role:
  - the librarian
  - the assistant
  - a volunteer
  - the archivist
  - the clerk
  - a student
  - the new trainee
  - the branch manager
library_task:
  - sorted the books
  - dusted the shelves
  - stamped the cards
  - stacked the magazines
  - mended an atlas
  - arranged the chairs
  - filed some letters
  - opened the mail
  - labelled the folders
  - unpacked a parcel
  - ordered novels
  - copied a map
library_job:
  - pushed a full trolley down the aisle
  - set up a display of local poetry
  - helped a visitor find a travel guide
  - put the newspapers in order by date
  - pinned a poster to the board
  - carried a heavy dictionary upstairs
  - wrapped a rare volume in tissue paper
  - wrote a list of titles to buy
  - watered the fern on the windowsill
  - emptied the box of returns
library_place:
  - in the library
  - near the front desk
  - in the reading room
  - on the ground floor
  - in the back office
library_opening:
  - before the school group arrived
  - once the lights were on
  - after a short break
  - since there was no queue
  - although the building was busy
  - soon after the meeting ended
library_meanwhile:
  - while an old man read by the radiator
  - as rain fell outside
  - while two girls did their homework
  - while a family browsed nearby
  - as people came and went
  - while a colleague made some coffee
library_background:
  - knew the collection by heart
  - had always loved a good story
  - liked to keep things tidy
  - had started work in the spring
  - lived just across the street

# Scene: station
station:
  - "{name} {station_task}."
  - "{station_who} {station_task} {time}."
  - "{station_who} {station_task} {station_place}."
  - "{station_role} {station_task}."
  - "{station_who} {station_job}."
  - "{time}, {station_who} {station_task} {station_place}."
  - "{time}, {station_who} {station_job}."
  - "{station_who} {station_task} {station_meanwhile}."
  - "{station_opening}, {station_who} {station_task}."
  - "{station_who} {station_task} and then {station_job}."
  - "{station_opening}, {station_who} {station_job}."
  - "{station_meanwhile}, {station_who} {station_job}."
  - "{station_who}, who {station_background}, {station_task} {station_place}."
  - "{name} {station_job}, and {station_role} {station_task}."
  - "{time}, {station_who} {station_job} {station_meanwhile}."
  - "{station_opening}, {station_who} {station_task} {station_place} and {station_job}."
  - "{station_who}, who {station_background}, {station_task} and then {station_job}."
  - "{station_opening}, {station_who} {station_job} {station_meanwhile}."
  - "{time}, {station_role} {station_task} {station_place} while {name} {station_job}."
  - "{station_opening}, {station_who} {station_task} and {station_job} {station_meanwhile}."
  - "{time}, {station_who}, who {station_background}, {station_job} {station_meanwhile}."
station_who:
  - "{name}"
  - "{station_role}"
station_role:
  - the traveller
  - a passenger
  - the tourist
  - my brother
  - a tall woman
  - the salesman
  - an elderly man
  - the student
station_task:
  - bought a ticket
  - checked the timetable
  - read the paper
  - ate a sandwich
  - drank some coffee
  - studied the map
  - called home
  - wrote a postcard
  - peeled an orange
  - met a friend
  - bought flowers
  - finished a crossword
station_job:
  - asked the guard about the connections
  - lifted a heavy suitcase onto a trolley
  - found an empty seat under the clock
  - helped a young family with their bags
  - chose a magazine for the journey
  - filled a bottle at the fountain
  - handed a lost glove to the porter
  - took a photograph of the old roof
  - sent a short message to a cousin
  - looked around for the lockers
station_place:
  - at the station
  - on the platform
  - in the main hall
  - near the entrance
  - beside the kiosk
station_opening:
  - before the train arrived
  - since there was time to spare
  - after paying the taxi driver
  - once the crowd had thinned
  - after climbing the stairs
  - soon after the gates opened
station_meanwhile:
  - while the pigeons searched for crumbs
  - as the express rolled past
  - while a cleaner swept the floor
  - as commuters hurried by
  - while the rain fell outside
  - while the mail was being loaded
station_background:
  - was going to the coast
  - had a long way still to go
  - had come into town by bus
  - was heading north for a wedding
  - preferred rail to flying

# Scene: farm
farm:
  - "{name} {farm_task}."
  - "{farm_who} {farm_task} {time}."
  - "{farm_who} {farm_task} {farm_place}."
  - "{farm_role} {farm_task}."
  - "{farm_who} {farm_job}."
  - "{time}, {farm_who} {farm_task} {farm_place}."
  - "{time}, {farm_who} {farm_job}."
  - "{farm_who} {farm_task} {farm_meanwhile}."
  - "{farm_opening}, {farm_who} {farm_task}."
  - "{farm_who} {farm_task} and then {farm_job}."
  - "{farm_opening}, {farm_who} {farm_job}."
  - "{farm_meanwhile}, {farm_who} {farm_job}."
  - "{farm_who}, who {farm_background}, {farm_task} {farm_place}."
  - "{name} {farm_job}, and {farm_role} {farm_task}."
  - "{time}, {farm_who} {farm_job} {farm_meanwhile}."
  - "{farm_opening}, {farm_who} {farm_task} {farm_place} and {farm_job}."
  - "{farm_who}, who {farm_background}, {farm_task} and then {farm_job}."
  - "{farm_opening}, {farm_who} {farm_job} {farm_meanwhile}."
  - "{time}, {farm_role} {farm_task} {farm_place} while {name} {farm_job}."
  - "{farm_opening}, {farm_who} {farm_task} and {farm_job} {farm_meanwhile}."
  - "{time}, {farm_who}, who {farm_background}, {farm_job} {farm_meanwhile}."
farm_who:
  - "{name}"
  - "{farm_role}"
farm_role:
  - the farmer
  - the shepherd
  - my uncle
  - the farmhand
  - our neighbour
  - the hired man
  - the eldest daughter
  - my grandfather
farm_task:
  - fed the hens
  - milked the cows
  - gathered the eggs
  - stacked the hay
  - brushed the pony
  - counted the lambs
  - chopped wood
  - washed the tractor
  - fed the pigs
  - sorted the apples
  - mended a harness
  - weighed the wool
farm_job:
  - carried two buckets of water to the trough
  - led the goats out to the meadow
  - spread clean straw in the stalls
  - loaded sacks of grain onto the trailer
  - fixed a new latch to the gate
  - drove the sheep up the hill
  - dug up a row of potatoes
  - cleared the weeds from the ditch
  - walked the length of the fence
  - gave the donkey a carrot
farm_place:
  - in the barn
  - by the farmhouse
  - in the yard
  - behind the stable
  - near the old shed
farm_opening:
  - before the vet arrived
  - once the mist had lifted
  - after pulling on some boots
  - although the ground was muddy
  - when the truck had gone
  - after a quick meal
farm_meanwhile:
  - while the dog lay in the shade
  - as swallows flew over the fields
  - while the ducks swam on the pond
  - while a cat watched from the wall
  - as clouds rose in the west
  - while the horses grazed
farm_background:
  - had always lived in the valley
  - was used to hard work
  - knew every animal by name
  - had been up for hours
  - rarely took a holiday

# Scene: market
market:
  - "{name} {market_task}."
  - "{market_who} {market_task} {time}."
  - "{market_who} {market_task} {market_place}."
  - "{market_role} {market_task}."
  - "{market_who} {market_job}."
  - "{time}, {market_who} {market_task} {market_place}."
  - "{time}, {market_who} {market_job}."
  - "{market_who} {market_task} {market_meanwhile}."
  - "{market_opening}, {market_who} {market_task}."
  - "{market_who} {market_task} and then {market_job}."
  - "{market_opening}, {market_who} {market_job}."
  - "{market_meanwhile}, {market_who} {market_job}."
  - "{market_who}, who {market_background}, {market_task} {market_place}."
  - "{name} {market_job}, and {market_role} {market_task}."
  - "{time}, {market_who} {market_job} {market_meanwhile}."
  - "{market_opening}, {market_who} {market_task} {market_place} and {market_job}."
  - "{market_who}, who {market_background}, {market_task} and then {market_job}."
  - "{market_opening}, {market_who} {market_job} {market_meanwhile}."
  - "{time}, {market_role} {market_task} {market_place} while {name} {market_job}."
  - "{market_opening}, {market_who} {market_task} and {market_job} {market_meanwhile}."
  - "{time}, {market_who}, who {market_background}, {market_job} {market_meanwhile}."
market_who:
  - "{name}"
  - "{market_role}"
market_role:
  - the grocer
  - the trader
  - the vendor
  - my aunt
  - the stallholder
  - a young assistant
  - the fruit seller
  - the old merchant
market_task:
  - weighed the plums
  - sold peaches
  - stacked the melons
  - counted the coins
  - arranged the pears
  - served a customer
  - unpacked the grapes
  - sorted the onions
  - sold honey
  - wiped the counter
  - folded some bags
  - sliced a pineapple
market_job:
  - wrote the prices on a small board
  - built a neat pyramid of oranges
  - offered a cherry to a passing child
  - carried the empty crates to the van
  - tied the herbs into little bunches
  - filled a basket with fresh mushrooms
  - set aside a box of figs for a friend
  - sprinkled water over the lettuces
  - spread a clean cloth on the table
  - took an order from a restaurant
market_place:
  - at the market
  - in the square
  - under the awning
  - near the fountain
  - outside the town hall
market_opening:
  - before the crowds arrived
  - once the rain had passed
  - after greeting the neighbours
  - although the air was cold
  - soon after the delivery came
  - after a quick cup of tea
market_meanwhile:
  - while shoppers strolled past
  - as the street grew busier
  - while the florist trimmed some roses
  - while a dog waited by the bakery
  - as pigeons pecked at the cobbles
  - while two tourists studied a map
market_background:
  - had driven in from the country
  - knew all the regulars by name
  - always had a friendly smile
  - had been in business for years
  - enjoyed working outdoors

# Scene: school
school:
  - "{name} {school_task}."
  - "{school_who} {school_task} {time}."
  - "{school_who} {school_task} {school_place}."
  - "{school_role} {school_task}."
  - "{school_who} {school_job}."
  - "{time}, {school_who} {school_task} {school_place}."
  - "{time}, {school_who} {school_job}."
  - "{school_who} {school_task} {school_meanwhile}."
  - "{school_opening}, {school_who} {school_task}."
  - "{school_who} {school_task} and then {school_job}."
  - "{school_opening}, {school_who} {school_job}."
  - "{school_meanwhile}, {school_who} {school_job}."
  - "{school_who}, who {school_background}, {school_task} {school_place}."
  - "{name} {school_job}, and {school_role} {school_task}."
  - "{time}, {school_who} {school_job} {school_meanwhile}."
  - "{school_opening}, {school_who} {school_task} {school_place} and {school_job}."
  - "{school_who}, who {school_background}, {school_task} and then {school_job}."
  - "{school_opening}, {school_who} {school_job} {school_meanwhile}."
  - "{time}, {school_role} {school_task} {school_place} while {name} {school_job}."
  - "{school_opening}, {school_who} {school_task} and {school_job} {school_meanwhile}."
  - "{time}, {school_who}, who {school_background}, {school_job} {school_meanwhile}."
school_who:
  - "{name}"
  - "{school_role}"
school_role:
  - the teacher
  - the tutor
  - the principal
  - the assistant
  - the student teacher
  - the new instructor
  - a volunteer
  - the deputy head
school_task:
  - marked the essays
  - cleaned the board
  - sharpened the pencils
  - arranged the desks
  - collected the homework
  - counted the rulers
  - sorted the crayons
  - planned a lesson
  - stacked the chairs
  - wrote reports
  - graded papers
  - dusted the globe
school_job:
  - pinned a row of drawings to the wall
  - laid out paints and clean brushes
  - cut some stars out of yellow card
  - made a list of names for the trip
  - put the atlases on the top shelf
  - watered the bean plants on the windowsill
  - hung a large map beside the door
  - unpacked a box of books
  - drew up a chart for the science fair
  - fed the goldfish in the corner
school_place:
  - in the classroom
  - at school
  - in the art room
  - at the back of the room
  - in the main hall
school_opening:
  - before the bus arrived
  - once the assembly was over
  - after a short break
  - since there was an hour to spare
  - soon after the meeting ended
  - after finishing a cup of tea
school_meanwhile:
  - while the children played outside
  - while the pupils were in the gym
  - as the caretaker swept the corridor
  - while the class visited the library
  - as rain fell on the playground
  - while a colleague sat nearby
school_background:
  - liked to be well prepared
  - had come in by bicycle
  - had always enjoyed being busy
  - lived just down the road
  - was known for being patient

# Scene: campsite
campsite:
  - "{name} {campsite_task}."
  - "{campsite_who} {campsite_task} {time}."
  - "{campsite_who} {campsite_task} {campsite_place}."
  - "{campsite_role} {campsite_task}."
  - "{campsite_who} {campsite_job}."
  - "{time}, {campsite_who} {campsite_task} {campsite_place}."
  - "{time}, {campsite_who} {campsite_job}."
  - "{campsite_who} {campsite_task} {campsite_meanwhile}."
  - "{campsite_opening}, {campsite_who} {campsite_task}."
  - "{campsite_who} {campsite_task} and then {campsite_job}."
  - "{campsite_opening}, {campsite_who} {campsite_job}."
  - "{campsite_meanwhile}, {campsite_who} {campsite_job}."
  - "{campsite_who}, who {campsite_background}, {campsite_task} {campsite_place}."
  - "{name} {campsite_job}, and {campsite_role} {campsite_task}."
  - "{time}, {campsite_who} {campsite_job} {campsite_meanwhile}."
  - "{campsite_opening}, {campsite_who} {campsite_task} {campsite_place} and {campsite_job}."
  - "{campsite_who}, who {campsite_background}, {campsite_task} and then {campsite_job}."
  - "{campsite_opening}, {campsite_who} {campsite_job} {campsite_meanwhile}."
  - "{time}, {campsite_role} {campsite_task} {campsite_place} while {name} {campsite_job}."
  - "{campsite_opening}, {campsite_who} {campsite_task} and {campsite_job} {campsite_meanwhile}."
  - "{time}, {campsite_who}, who {campsite_background}, {campsite_job} {campsite_meanwhile}."
campsite_who:
  - "{name}"
  - "{campsite_role}"
campsite_role:
  - the hiker
  - the guide
  - the ranger
  - my brother
  - the scout
  - our group leader
  - a young camper
  - my best friend
campsite_task:
  - pitched the tent
  - gathered wood
  - studied the map
  - boiled some water
  - unrolled a blanket
  - cooked beans
  - aired the sleeping bags
  - made cocoa
  - rinsed the mugs
  - ate an apple
  - checked the compass
  - picked berries
campsite_job:
  - hung a lantern from a low branch
  - laid a ring of stones for the fire
  - tied a hammock between two pines
  - shared a bar of chocolate with the others
  - took a photograph of the valley
  - set some wet socks out to dry
  - wrote a few lines in a notebook
  - packed the food into a metal box
  - sketched the distant peaks
  - brushed the mud off a pair of boots
campsite_place:
  - at the campsite
  - by the lake
  - in a clearing
  - near the stream
  - at the edge of the forest
campsite_opening:
  - after a steep climb
  - once the wind had eased
  - before the rain came
  - although the air was cool
  - after a short rest
  - after setting down a rucksack
campsite_meanwhile:
  - while a hawk circled overhead
  - as clouds drifted over the ridge
  - while a deer watched from the ferns
  - while the dog slept in the grass
  - as mist settled on the hills
  - while a squirrel searched for nuts
campsite_background:
  - knew the trail well
  - had walked the furthest
  - had always loved the mountains
  - had planned the whole trip
  - felt at home outdoors

# Scene: office
office:
  - "{name} {office_task}."
  - "{office_who} {office_task} {time}."
  - "{office_who} {office_task} {office_place}."
  - "{office_role} {office_task}."
  - "{office_who} {office_job}."
  - "{time}, {office_who} {office_task} {office_place}."
  - "{time}, {office_who} {office_job}."
  - "{office_who} {office_task} {office_meanwhile}."
  - "{office_opening}, {office_who} {office_task}."
  - "{office_who} {office_task} and then {office_job}."
  - "{office_opening}, {office_who} {office_job}."
  - "{office_meanwhile}, {office_who} {office_job}."
  - "{office_who}, who {office_background}, {office_task} {office_place}."
  - "{name} {office_job}, and {office_role} {office_task}."
  - "{time}, {office_who} {office_job} {office_meanwhile}."
  - "{office_opening}, {office_who} {office_task} {office_place} and {office_job}."
  - "{office_who}, who {office_background}, {office_task} and then {office_job}."
  - "{office_opening}, {office_who} {office_job} {office_meanwhile}."
  - "{time}, {office_role} {office_task} {office_place} while {name} {office_job}."
  - "{office_opening}, {office_who} {office_task} and {office_job} {office_meanwhile}."
  - "{time}, {office_who}, who {office_background}, {office_job} {office_meanwhile}."
office_who:
  - "{name}"
  - "{office_role}"
office_role:
  - the manager
  - the secretary
  - the accountant
  - the clerk
  - my colleague
  - the new intern
  - the lawyer
  - our supervisor
office_task:
  - signed the letters
  - answered the phone
  - filed the receipts
  - printed the agenda
  - opened the mail
  - checked the figures
  - made coffee
  - read the contract
  - sorted the invoices
  - booked a flight
  - wrote a memo
  - ordered supplies
office_job:
  - sent a polite reply to a client
  - put the folders back in the cabinet
  - prepared some slides for the conference
  - copied the addresses into a notebook
  - left a parcel for the courier
  - marked the holidays on the calendar
  - watered the plant beside the copier
  - drafted a budget for the coming year
  - arranged a visit to the factory
  - stapled the reports together
office_place:
  - in the office
  - at the front desk
  - on the third floor
  - in the side room
  - by the window
office_opening:
  - before the meeting began
  - once the visitors had gone
  - after a short break
  - after talking to the bank
  - soon after the interview ended
  - after hanging up a wet coat
office_meanwhile:
  - while the rest of the team ate
  - as traffic crawled past outside
  - while a cleaner emptied the bins
  - while the director was away
  - as people came and went
  - while two partners discussed a sale
office_background:
  - had joined the firm in the spring
  - liked to keep things in order
  - had come to work by tram
  - knew the business well
  - had a busy week ahead

# Scene: home
home:
  - "{name} {home_task}."
  - "{home_who} {home_task} {time}."
  - "{home_who} {home_task} {home_place}."
  - "{home_role} {home_task}."
  - "{home_who} {home_job}."
  - "{time}, {home_who} {home_task} {home_place}."
  - "{time}, {home_who} {home_job}."
  - "{home_who} {home_task} {home_meanwhile}."
  - "{home_opening}, {home_who} {home_task}."
  - "{home_who} {home_task} and then {home_job}."
  - "{home_opening}, {home_who} {home_job}."
  - "{home_meanwhile}, {home_who} {home_job}."
  - "{home_who}, who {home_background}, {home_task} {home_place}."
  - "{name} {home_job}, and {home_role} {home_task}."
  - "{time}, {home_who} {home_job} {home_meanwhile}."
  - "{home_opening}, {home_who} {home_task} {home_place} and {home_job}."
  - "{home_who}, who {home_background}, {home_task} and then {home_job}."
  - "{home_opening}, {home_who} {home_job} {home_meanwhile}."
  - "{time}, {home_role} {home_task} {home_place} while {name} {home_job}."
  - "{home_opening}, {home_who} {home_task} and {home_job} {home_meanwhile}."
  - "{time}, {home_who}, who {home_background}, {home_job} {home_meanwhile}."
home_who:
  - "{name}"
  - "{home_role}"
home_role:
  - my mother
  - my father
  - our lodger
  - the housekeeper
  - my sister
  - my roommate
  - the eldest son
  - our grandmother
home_task:
  - folded the laundry
  - ironed the shirts
  - dusted the shelves
  - swept the floor
  - wrapped a present
  - watered the plants
  - polished the mirror
  - wrote letters
  - mended a sock
  - paid the bills
  - wound the clock
  - sorted photographs
home_job:
  - put clean sheets on the beds
  - carried a box of toys to the attic
  - sewed a button onto a winter coat
  - hung a painting above the sofa
  - arranged some tulips in a vase
  - shook out the rug on the porch
  - packed a suitcase for the holidays
  - took the empty bottles outside
  - washed the windows with warm water
  - tidied the hall cupboard
home_place:
  - at home
  - in the living room
  - in the guest room
  - upstairs
  - in the study
home_opening:
  - before the relatives arrived
  - once the dishes were done
  - after a cup of tea
  - when the shopping had been done
  - soon after the plumber left
  - after a short nap
home_meanwhile:
  - while the baby slept
  - while the cat dozed on a chair
  - as clouds gathered over the street
  - while a stew simmered on the stove
  - while the children played in the yard
  - as the puppy chased a ball
home_background:
  - liked to keep busy
  - had stayed in to help
  - had just come back from town
  - was good at housework
  - had a few hours to spare

# Scene: beach
beach:
  - "{name} {beach_task}."
  - "{beach_who} {beach_task} {time}."
  - "{beach_who} {beach_task} {beach_place}."
  - "{beach_role} {beach_task}."
  - "{beach_who} {beach_job}."
  - "{time}, {beach_who} {beach_task} {beach_place}."
  - "{time}, {beach_who} {beach_job}."
  - "{beach_who} {beach_task} {beach_meanwhile}."
  - "{beach_opening}, {beach_who} {beach_task}."
  - "{beach_who} {beach_task} and then {beach_job}."
  - "{beach_opening}, {beach_who} {beach_job}."
  - "{beach_meanwhile}, {beach_who} {beach_job}."
  - "{beach_who}, who {beach_background}, {beach_task} {beach_place}."
  - "{name} {beach_job}, and {beach_role} {beach_task}."
  - "{time}, {beach_who} {beach_job} {beach_meanwhile}."
  - "{beach_opening}, {beach_who} {beach_task} {beach_place} and {beach_job}."
  - "{beach_who}, who {beach_background}, {beach_task} and then {beach_job}."
  - "{beach_opening}, {beach_who} {beach_job} {beach_meanwhile}."
  - "{time}, {beach_role} {beach_task} {beach_place} while {name} {beach_job}."
  - "{beach_opening}, {beach_who} {beach_task} and {beach_job} {beach_meanwhile}."
  - "{time}, {beach_who}, who {beach_background}, {beach_job} {beach_meanwhile}."
beach_who:
  - "{name}"
  - "{beach_role}"
beach_role:
  - the girl
  - the boy
  - my niece
  - my nephew
  - a young swimmer
  - our youngest cousin
  - a visitor
  - my little brother
beach_task:
  - collected shells
  - built a sandcastle
  - flew a kite
  - ate a peach
  - dug a hole
  - read a comic
  - threw a ball
  - drank lemonade
  - spread a towel
  - found a feather
  - sketched the cliffs
  - opened a parasol
beach_job:
  - filled a red bucket with smooth pebbles
  - searched for crabs among the rocks
  - bought an ice cream from the van
  - waded into the shallow water
  - drew a large fish with a stick
  - took a photograph of the lighthouse
  - shared some biscuits with a friend
  - carried a surfboard down to the waves
  - wrote a postcard to a neighbour
  - followed a trail of footprints
beach_place:
  - on the beach
  - by the sea
  - near the dunes
  - on the shore
  - beside the pier
beach_opening:
  - before the tide came in
  - once the sun was out
  - after a long swim
  - although the breeze was cool
  - after putting on a hat
  - after a long stroll
beach_meanwhile:
  - while the gulls circled overhead
  - as a sailing boat crossed the bay
  - while the rest of the family dozed
  - while a dog ran through the surf
  - as a ship passed on the horizon
  - while the lifeguard kept watch
beach_background:
  - had come to the coast by train
  - was on holiday for a week
  - loved being outdoors
  - had looked forward to the trip
  - was staying in a cottage nearby

# Scene: theatre
theatre:
  - "{name} {theatre_task}."
  - "{theatre_who} {theatre_task} {time}."
  - "{theatre_who} {theatre_task} {theatre_place}."
  - "{theatre_role} {theatre_task}."
  - "{theatre_who} {theatre_job}."
  - "{time}, {theatre_who} {theatre_task} {theatre_place}."
  - "{time}, {theatre_who} {theatre_job}."
  - "{theatre_who} {theatre_task} {theatre_meanwhile}."
  - "{theatre_opening}, {theatre_who} {theatre_task}."
  - "{theatre_who} {theatre_task} and then {theatre_job}."
  - "{theatre_opening}, {theatre_who} {theatre_job}."
  - "{theatre_meanwhile}, {theatre_who} {theatre_job}."
  - "{theatre_who}, who {theatre_background}, {theatre_task} {theatre_place}."
  - "{name} {theatre_job}, and {theatre_role} {theatre_task}."
  - "{time}, {theatre_who} {theatre_job} {theatre_meanwhile}."
  - "{theatre_opening}, {theatre_who} {theatre_task} {theatre_place} and {theatre_job}."
  - "{theatre_who}, who {theatre_background}, {theatre_task} and then {theatre_job}."
  - "{theatre_opening}, {theatre_who} {theatre_job} {theatre_meanwhile}."
  - "{time}, {theatre_role} {theatre_task} {theatre_place} while {name} {theatre_job}."
  - "{theatre_opening}, {theatre_who} {theatre_task} and {theatre_job} {theatre_meanwhile}."
  - "{time}, {theatre_who}, who {theatre_background}, {theatre_job} {theatre_meanwhile}."
theatre_who:
  - "{name}"
  - "{theatre_role}"
theatre_role:
  - the director
  - the designer
  - the technician
  - an actor
  - the assistant
  - a young actress
  - a volunteer
  - the producer
theatre_task:
  - painted the scenery
  - sorted the costumes
  - read the script
  - checked the props
  - folded the programmes
  - brushed the wigs
  - counted the tickets
  - mended a cloak
  - polished a crown
  - made notes
  - ironed a gown
  - cleaned the mirrors
theatre_job:
  - carried a wooden throne onto the set
  - hung a paper moon from a wire
  - marked the floor with white tape
  - pinned a poster beside the entrance
  - sewed a ribbon onto a velvet hat
  - left some flowers for the leading lady
  - packed the swords into a trunk
  - reserved two seats in the front row
  - moved a ladder out of the way
  - thanked the crew for their help
theatre_place:
  - backstage
  - on the stage
  - in the wings
  - in the dressing room
  - behind the curtain
theatre_opening:
  - before the audience arrived
  - once the rehearsal was over
  - after a short break
  - although time was tight
  - soon after the hall was unlocked
  - after a quick meal
theatre_meanwhile:
  - while the dancers stretched
  - while the cast waited upstairs
  - as the ushers swept the aisles
  - while a photographer took pictures
  - as a queue formed outside
  - while the electrician tested the lights
theatre_background:
  - had worked on many plays
  - had joined the company in the spring
  - knew the show by heart
  - had just returned from a tour
  - liked to be well prepared
